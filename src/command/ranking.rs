//! A registry's configuration and its pools' code, and the settings that they lead to.

use std::{collections::BTreeMap, sync::Arc};

use super::settings::{Code, KeyedSettings};
use crate::{
    settings::{
        Assignments, CommandCode, InvalidSetting, Properties, Resolved, ResolvedCommand, Section,
        table,
    },
    support::Timestamp,
};

/// Everything that decides a setting, but for a command's or a collapser's own code.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranking {
    pub(crate) properties: Arc<Properties>,
    /// Whether code has chosen the adaptive policy. The configuration outranks that.
    pub(crate) is_adaptive: bool,
    /// What code has set for every command. All else outranks it.
    pub(crate) registry_code: Assignments,
    pub(crate) pool_code: BTreeMap<Arc<str>, Assignments>,
    /// When the configuration's `experiment.*` settings last changed.
    pub(crate) experiments_changed_at: Option<Timestamp>,
}

impl Ranking {
    #[cfg(feature = "config")]
    pub(crate) fn set_properties(&mut self, properties: Arc<Properties>) {
        if !properties.experiments().eq(self.properties.experiments()) {
            self.experiments_changed_at = Some(Timestamp::now());
        }
        self.properties = properties;
    }

    pub(super) fn command(&self, key: &Arc<str>, code: &Code) -> ResolvedCommand {
        let keyed = code.keyed.as_deref();
        let code = CommandCode {
            group: code.group().unwrap_or(key),
            keyed: keyed.map(|keyed| (&*keyed.group, &keyed.settings.assignments)),
            own: &code.own.assignments,
            is_adaptive: self.is_adaptive,
            registry: &self.registry_code,
        };
        self.properties
            .resolve_command(key, &code, |pool| self.pool_code.get(pool))
    }

    /// Whether the command would only observe, if it were made now.
    pub(crate) fn would_observe(&self, key: &str, code: &Code) -> bool {
        let settings = self.command(&key.into(), code).settings;
        settings.get(&table::OBSERVE_ONLY)
    }

    pub(super) fn has_observers(&self) -> bool {
        self.registry_code.value(&table::OBSERVE_ONLY) || self.properties.has_observers()
    }

    /// Checks `code` even where the configuration outranks it, since a reload can uncover it.
    pub(crate) fn check_command(&self, key: &Arc<str>, code: &Code) -> Result<(), InvalidSetting> {
        code.own.assignments.check(key)?;
        self.command(key, code).settings.checked(key).map(drop)
    }

    /// Checks every key that a keyed layer may make, since a call has no way to refuse one.
    pub(crate) fn check_keyed(&self, keyed: &Arc<KeyedSettings>) -> Result<(), InvalidSetting> {
        keyed.settings.assignments.check(&keyed.group)?;
        let code = Code::of_key(keyed);
        // The group's own name stands for all the keys that the configuration does not name.
        self.check_command(&keyed.group, &code)?;
        let mut named = self.properties.keys_in_group(&keyed.group);
        named.try_for_each(|key| self.check_command(&key.into(), &code))
    }

    pub(crate) fn checked_collapser(
        &self,
        key: &str,
        code: &Assignments,
    ) -> Result<Resolved, InvalidSetting> {
        code.check(key)?;
        let resolved = self
            .properties
            .resolve(Section::Collapser, key, code, self.is_adaptive);
        resolved.checked(key)
    }

    pub(crate) fn pool(&self, key: &str) -> Resolved {
        let no_code = Assignments::default();
        let code = self.pool_code.get(key).unwrap_or(&no_code);
        (self.properties).resolve(Section::ThreadPool, key, code, self.is_adaptive)
    }
}
