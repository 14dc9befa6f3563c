//! A whole configuration, and Hystrix's ranking of it against values from code.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Assignments, DEFAULT_KEY, Resolved, Section, Value, ValueSource, group_in_key,
    isolation::{self, Reach},
    key_in_group, loose_key, policy, table,
};

/// The settings of a configuration, once its files have been read and merged.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Properties {
    pub(crate) keys: BTreeMap<Section, BTreeMap<String, Assignments>>,
    /// Settings from environment variables, by [`loose_key`]. If a file names the same key, they
    /// are merged into `keys` instead.
    pub(crate) loose_keys: BTreeMap<Section, BTreeMap<String, Assignments>>,
    /// The properties of [`table::STREAM`], which have no key.
    pub(crate) stream: Assignments,
    /// What loading warned about, for the dashboard.
    pub(crate) warnings: Vec<String>,
    /// The names of the sources that gave the settings.
    pub(crate) sources: Vec<Arc<str>>,
}

/// What the program's own code has set for a command.
pub(crate) struct CommandCode<'a> {
    /// The pool key, unless a setting gives another.
    pub(crate) group: &'a Arc<str>,
    /// The group and the settings of the keyed layer that made the command, if one did.
    pub(crate) keyed: Option<(&'a str, &'a Assignments)>,
    pub(crate) own: &'a Assignments,
    /// Its registry was made with `Registry::adaptive`.
    pub(crate) is_adaptive: bool,
    /// What code has set for its whole registry.
    pub(crate) registry: &'a Assignments,
}

/// A command's settings, with the pool that they lead to.
#[derive(Clone, Debug)]
pub(crate) struct ResolvedCommand {
    pub(crate) settings: Resolved,
    pub(crate) pool_key: Arc<str>,
    /// It is a key of a keyed layer, and has not been given a pool for itself.
    pub(crate) shares_pool: bool,
}

/// How the configuration names a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Naming {
    None,
    /// By an environment variable alone, which fits many spellings.
    Loose,
    Exact,
}

impl Properties {
    fn exact(&self, section: Section, key: &str) -> Option<&Assignments> {
        self.keys.get(&section)?.get(key)
    }

    /// The properties of `key` itself. `group` is the one that a command key begins with.
    fn own(&self, section: Section, key: &str, group: Option<&str>) -> Option<&Assignments> {
        self.exact(section, key).or_else(|| {
            let (variables, loose) = (self.loose_keys.get(&section)?, loose_key(key));
            // A variable keeps only a key's letters, so `api#/` looks like `api`. Such a variable
            // is meant for the group.
            let is_the_groups = || group.is_some_and(|group| loose_key(group) == loose);
            variables.get(&loose).filter(|_| !is_the_groups())
        })
    }

    /// A pool's or a collapser's settings: built-in < `default` < code < the key's own property.
    pub(crate) fn resolve(
        &self,
        section: Section,
        key: &str,
        code: &Assignments,
        is_adaptive: bool,
    ) -> Resolved {
        let (default, own) = (
            self.exact(section, DEFAULT_KEY),
            self.own(section, key, None),
        );
        let mut settings = Resolved::new(section, [default, Some(code), own].into_iter().flatten());
        if let (Section::ThreadPool, Some(cause)) = (section, self.adaptive_by(is_adaptive)) {
            policy::settle_queue(&mut settings, cause);
        }
        settings
    }

    /// What makes the registry adaptive, if anything does. A file outranks the code.
    fn adaptive_by(&self, is_adaptive_in_code: bool) -> Option<&ValueSource> {
        match self.stream.get(&table::ADAPTIVE) {
            Some(set) => self.stream.value(&table::ADAPTIVE).then_some(&set.source),
            None => is_adaptive_in_code.then_some(&ValueSource::Code),
        }
    }

    /// A command's settings. The more specific level wins, and within one the configuration does.
    pub(crate) fn resolve_command<'a>(
        &self,
        key: &str,
        code: &CommandCode<'_>,
        pool_code: impl FnOnce(&str) -> Option<&'a Assignments>,
    ) -> ResolvedCommand {
        let section = Section::Command;
        let (keyed_group, keyed_code) = code.keyed.unzip();
        let group = keyed_group.or_else(|| group_in_key(key));
        let named_group = group.filter(|group| *group != DEFAULT_KEY);
        let levels = [
            (Reach::Default, Some(code.registry)),
            (Reach::Default, self.exact(section, DEFAULT_KEY)),
            (Reach::Group, keyed_code),
            (
                Reach::Group,
                named_group.and_then(|it| self.own(section, it, None)),
            ),
            (Reach::Own, Some(code.own)),
            (Reach::Own, self.own(section, key, group)),
        ];
        let mut settings = Resolved::new(section, levels.iter().filter_map(|level| level.1));
        let chosen_pool = settings.get(&table::THREAD_POOL_KEY);
        let pool_key = chosen_pool.unwrap_or_else(|| code.group.clone());

        if !settings.is_assigned(&table::ISOLATION) {
            let section = Section::ThreadPool;
            let reach = if &*pool_key == key {
                Reach::Own
            } else {
                Reach::Group
            };
            let pool_levels = [
                (Reach::Default, self.exact(section, DEFAULT_KEY)),
                (reach, pool_code(&pool_key)),
                (reach, self.own(section, &pool_key, None)),
            ];
            if let Some((isolation, cause)) = isolation::implied(&levels, &pool_levels) {
                settings.imply_isolation(isolation, cause);
            }
        }
        policy::settle(&mut settings, &levels, self.adaptive_by(code.is_adaptive));
        let choice = isolation::most_specific(&levels, |it| it == &*table::THREAD_POOL_KEY);
        ResolvedCommand {
            settings,
            pool_key,
            shares_pool: code.keyed.is_some() && !matches!(choice, Some((Reach::Own, _))),
        }
    }

    /// Each `experiment.*` value with its key and name, but not the line that it is on.
    pub(crate) fn experiments(&self) -> impl Iterator<Item = (&str, &str, &Value)> {
        let sections = [&self.keys, &self.loose_keys].map(|it| it.get(&Section::Command));
        sections
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|(key, assignments)| {
                let held = table::EXPERIMENT
                    .iter()
                    .filter_map(|it| assignments.get(it));
                held.map(|it| (key.as_str(), it.property.name, &it.value))
            })
    }

    /// Whether it has any command only observe.
    pub(crate) fn has_observers(&self) -> bool {
        let sections = [&self.keys, &self.loose_keys].map(|it| it.get(&Section::Command));
        let mut levels = sections.into_iter().flatten().flat_map(BTreeMap::values);
        levels.any(|level| level.value(&table::OBSERVE_ONLY))
    }

    /// How the configuration names one key of `group`, apart from the group as a whole.
    pub(crate) fn naming(&self, command_key: &str, group: &str) -> Naming {
        if self.exact(Section::Command, command_key).is_some() {
            Naming::Exact
        } else if self
            .own(Section::Command, command_key, Some(group))
            .is_some()
        {
            Naming::Loose
        } else {
            Naming::None
        }
    }

    /// A command key for each key of `group` that is named, exactly or loosely.
    pub(crate) fn keys_in_group(&self, group: &str) -> impl Iterator<Item = String> {
        let (prefix, loose_prefix) = (key_in_group(group, ""), loose_key(group));
        let exact = self.named_keys(Section::Command);
        let exact = exact.filter(move |key| key.starts_with(&prefix));
        let loose = self.loosely_named_keys(Section::Command);
        let loose = loose.filter_map(move |key| key.strip_prefix(&loose_prefix));
        exact
            .map(str::to_owned)
            .chain(loose.map(|key| key_in_group(group, key)))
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
