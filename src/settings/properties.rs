//! A whole configuration, and Hystrix's ranking of it against values from code.

use std::{collections::BTreeMap, sync::Arc};

use super::{Assignments, Isolation, Resolved, Section, table};

/// The key whose properties apply to every key of its section.
pub(crate) const DEFAULT_KEY: &str = "default";

/// What is left of a key in an environment variable's name: its letters, as capitals, and digits.
pub(crate) fn loose_key(key: &str) -> String {
    let kept = key.chars().filter(|c| c.is_alphanumeric());
    kept.flat_map(char::to_uppercase).collect()
}

/// What the configuration says, free of the files that said it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Properties {
    pub(crate) keys: BTreeMap<Section, BTreeMap<String, Assignments>>,
    /// By [`loose_key`], for the keys that are not in `keys`. Those that are have these merged in.
    pub(crate) loose_keys: BTreeMap<Section, BTreeMap<String, Assignments>>,
    /// The properties of [`table::STREAM`], which have no key.
    pub(crate) stream: Assignments,
    /// What loading warned about, for the dashboard.
    pub(crate) warnings: Vec<String>,
    /// How many of the first `warnings` tell of trouble since the load, such as a failed reload.
    pub(crate) alerts: usize,
    /// The names of the sources that gave the settings.
    pub(crate) sources: Vec<Arc<str>>,
}

/// A command's settings, with the pool that they lead to.
#[derive(Clone, Debug)]
pub(crate) struct ResolvedCommand {
    pub(crate) settings: Resolved,
    pub(crate) pool_key: Arc<str>,
}

impl Properties {
    /// Built-in < `default` property < code < the key's own property.
    pub(crate) fn resolve(&self, section: Section, key: &str, code: &Assignments) -> Resolved {
        let configured = |key| self.keys.get(&section)?.get(key);
        let own = configured(key).or_else(|| self.loose_keys.get(&section)?.get(&loose_key(key)));
        Resolved::new(
            section,
            [configured(DEFAULT_KEY), Some(code), own]
                .into_iter()
                .flatten(),
        )
    }

    /// Resolves a command and, if no strategy is set, gives it the isolation that was configured.
    pub(crate) fn resolve_command<'a>(
        &self,
        key: &str,
        group: &Arc<str>,
        code: &Assignments,
        pool_code: impl FnOnce(&str) -> Option<&'a Assignments>,
    ) -> ResolvedCommand {
        let mut settings = self.resolve(Section::Command, key, code);
        let chosen_pool = settings.get(&table::THREAD_POOL_KEY);
        let pool_key = chosen_pool.clone().unwrap_or_else(|| group.clone());
        if !settings.is_assigned(&table::ISOLATION) {
            let no_code = Assignments::default();
            let pool_code = pool_code(&pool_key).unwrap_or(&no_code);
            let pool = self.resolve(Section::ThreadPool, &pool_key, pool_code);
            let choice = chosen_pool.map(|_| settings.assignment(&table::THREAD_POOL_KEY).source);
            if let Some(cause) = choice.or_else(|| pool.any_source()) {
                settings.imply(&table::ISOLATION, Isolation::Thread, cause);
            }
        }
        ResolvedCommand { settings, pool_key }
    }

    /// The keys of `section` that are spelt out, but for `default`.
    pub(crate) fn named_keys(&self, section: Section) -> impl Iterator<Item = &str> + Clone {
        let keys = self.keys.get(&section).into_iter().flat_map(BTreeMap::keys);
        keys.map(String::as_str).filter(|key| *key != DEFAULT_KEY)
    }

    pub(crate) fn loosely_named_keys(&self, section: Section) -> impl Iterator<Item = &str> {
        let keys = self.loose_keys.get(&section).into_iter();
        keys.flat_map(BTreeMap::keys).map(String::as_str)
    }
}
