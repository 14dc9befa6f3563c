//! What a registry's commands have in common: the configuration, and the pools.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::CommandSettings;
use crate::{
    ThreadPool,
    settings::{Assignments, InvalidSetting, Properties, Resolved, ResolvedCommand, Section},
};

/// Its lock puts all changes of settings in one order. Calls never take it.
#[derive(Debug, Default)]
pub(super) struct SharedCatalog(Mutex<Catalog>);

impl SharedCatalog {
    pub(super) fn lock(&self) -> MutexGuard<'_, Catalog> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub(super) struct Catalog {
    pub(super) ranking: Ranking,
    /// Made when a command first needs them.
    pub(super) pools: BTreeMap<Arc<str>, ThreadPool>,
    /// The commands that keyed layers made.
    pub(super) keyed: BTreeSet<Arc<str>>,
}

/// Everything that decides a setting, but for a command's own code.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranking {
    pub(super) properties: Arc<Properties>,
    pub(super) pool_code: BTreeMap<Arc<str>, Assignments>,
}

impl Ranking {
    pub(super) fn command(&self, key: &Arc<str>, code: &CommandSettings) -> ResolvedCommand {
        let group = code.group.as_ref().unwrap_or(key);
        self.properties
            .resolve_command(key, group, &code.assignments, |pool| {
                self.pool_code.get(pool)
            })
    }

    /// Checks `code` even where the configuration outranks it, since a reload can uncover it.
    pub(super) fn checked_command(
        &self,
        key: &Arc<str>,
        code: &CommandSettings,
    ) -> Result<ResolvedCommand, InvalidSetting> {
        code.assignments.check(key)?;
        let resolved = self.command(key, code);
        Ok(ResolvedCommand {
            settings: resolved.settings.checked(key)?,
            ..resolved
        })
    }

    pub(super) fn pool(&self, key: &str) -> Resolved {
        let no_code = Assignments::default();
        self.properties.resolve(
            Section::ThreadPool,
            key,
            self.pool_code.get(key).unwrap_or(&no_code),
        )
    }
}

impl Catalog {
    pub(super) fn pool(&mut self, key: &Arc<str>) -> ThreadPool {
        let make = || ThreadPool::new(key.clone(), Assignments::default(), self.ranking.pool(key));
        self.pools.entry(key.clone()).or_insert_with(make).clone()
    }
}
