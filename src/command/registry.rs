use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, atomic::Ordering},
};

use super::{
    Command, CommandSettings, Snapshot,
    catalog::{Catalog, Ranking, SharedCatalog},
};
use crate::{
    ThreadPool, ThreadPoolBuilder,
    collapser::CollapserState,
    settings::{Assignments, InvalidSetting, ResolvedCommand},
};

const MAX_COMMANDS: usize = 10_000;
/// The command that all keys past [`MAX_COMMANDS`] share.
const OVERFLOW_KEY: &str = "overflow";

/// An application's commands, thread pools and collapsers, by key. Clones share them.
///
/// ```
/// use tower_hystrix::{Isolation, Registry};
///
/// let registry = Registry::new();
/// registry.configure_thread_pool("accounts", |pool| pool.core_size(4))?;
/// let users = registry.command_with("users", |users| users.group("accounts"))?;
///
/// // A command whose pool is configured runs on it, unless told otherwise.
/// assert_eq!(users.snapshot().isolation, Isolation::Thread);
/// assert_eq!(registry.command("ads").snapshot().isolation, Isolation::Semaphore);
/// # Ok::<_, tower_hystrix::InvalidSetting>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Registry(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    /// Locked before `commands`. Commands hold this and not the registry, so there is no cycle.
    catalog: Arc<SharedCatalog>,
    commands: RwLock<BTreeMap<Arc<str>, Command>>,
}

impl Registry {
    /// A registry with no configuration: every setting is Hystrix's default.
    pub fn new() -> Self {
        Self::default()
    }

    /// The command with this key, which is made on first use.
    ///
    /// A registry holds 10,000 commands. Any more keys share one command, `overflow`.
    pub fn command(&self, key: impl AsRef<str>) -> Command {
        let key = key.as_ref();
        if let Some(command) = self.find(key) {
            return command;
        }
        let mut catalog = self.0.catalog.lock();
        let key = if self.is_full(&catalog) && self.find(key).is_none() {
            OVERFLOW_KEY
        } else {
            key
        };
        self.find(key).unwrap_or_else(|| {
            let (key, code) = (key.into(), CommandSettings::default());
            let resolved = catalog.ranking.command(&key, &code);
            self.insert(&mut catalog, key, code, resolved)
        })
    }

    /// The command with this key, with the settings that `settings` sets.
    ///
    /// # Errors
    ///
    /// If a setting is out of its range, or the registry is full.
    pub fn command_with(
        &self,
        key: impl AsRef<str>,
        settings: impl FnOnce(CommandSettings) -> CommandSettings,
    ) -> Result<Command, InvalidSetting> {
        let (key, code) = (key.as_ref(), settings(CommandSettings::default()));
        let mut catalog = self.0.catalog.lock();
        if let Some(command) = self.find(key) {
            return command.merge(&mut catalog, code).map(|()| command);
        }
        if self.is_full(&catalog) {
            return Err(InvalidSetting::of_key(
                key,
                format!("a registry holds at most {MAX_COMMANDS} commands"),
            ));
        }
        let key = key.into();
        let resolved = catalog.ranking.checked_command(&key, &code)?;
        Ok(self.insert(&mut catalog, key, code, resolved))
    }

    /// Changes the settings that `change` sets for the pool with this key, now or once it is used.
    ///
    /// # Errors
    ///
    /// If a setting is out of its range. The pool is then as it was.
    pub fn configure_thread_pool(
        &self,
        key: impl AsRef<str>,
        change: impl FnOnce(ThreadPoolBuilder) -> ThreadPoolBuilder,
    ) -> Result<(), InvalidSetting> {
        let key = key.as_ref();
        let changes = change(ThreadPool::builder(key)).assignments;
        changes.check(key)?;
        self.rerank(|ranking| {
            let code = ranking.pool_code.entry(key.into()).or_default();
            *code = code.merged(&changes);
        })
    }

    pub(crate) fn collapser_state(
        &self,
        key: Arc<str>,
        code: &Assignments,
    ) -> Result<Arc<CollapserState>, InvalidSetting> {
        self.0.catalog.lock().collapser(key, code)
    }

    /// The figures of every command, pool and collapser, each in order of key.
    pub fn snapshot(&self) -> Snapshot {
        let commands: Vec<_> = self.commands().values().cloned().collect();
        let catalog = self.0.catalog.lock();
        let pools: Vec<_> = catalog.pools.values().cloned().collect();
        let collapsers = catalog.collapsers.values();
        let collapsers: Vec<_> = collapsers.map(|entry| entry.state.clone()).collect();
        drop(catalog);
        Snapshot {
            commands: commands.iter().map(Command::snapshot).collect(),
            thread_pools: pools.iter().map(ThreadPool::snapshot).collect(),
            collapsers: collapsers.iter().map(|state| state.snapshot()).collect(),
        }
    }

    pub(super) fn check(
        &self,
        key: &Arc<str>,
        code: &CommandSettings,
    ) -> Result<(), InvalidSetting> {
        self.0
            .catalog
            .lock()
            .ranking
            .checked_command(key, code)
            .map(drop)
    }

    /// The command of one key of a keyed layer, which has a limit of its own on their number.
    pub(super) fn keyed_command(&self, key: &str, shared: &CommandSettings) -> Command {
        let (mut catalog, key) = (self.0.catalog.lock(), Arc::from(key));
        let existing = self.find(&key);
        let code = existing
            .as_ref()
            .map_or_else(|| shared.clone(), |command| shared.merged(&command.code()));
        let resolved = catalog.ranking.command(&key, &code);
        if let Some(command) = existing {
            command.apply(&mut catalog, code, resolved);
            return command;
        }
        catalog.keyed.insert(key.clone());
        self.insert(&mut catalog, key, code, resolved)
    }

    pub(super) fn evict(&self, command: &Command) {
        let mut catalog = self.0.catalog.lock();
        if !command.0.evicted.swap(true, Ordering::Relaxed) {
            catalog.keyed.remove(command.key());
            self.0
                .commands
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .remove(command.key());
        }
    }

    #[cfg(any(feature = "config", feature = "dashboard"))]
    pub(crate) fn properties(&self) -> Arc<crate::settings::Properties> {
        self.0.catalog.lock().ranking.properties.clone()
    }

    /// Replaces the configuration. `properties` must be valid by themselves, for any key.
    #[cfg(feature = "config")]
    pub(crate) fn set_properties(
        &self,
        properties: Arc<crate::settings::Properties>,
    ) -> Result<(), InvalidSetting> {
        self.rerank(|ranking| ranking.properties = properties)
    }

    /// Applies `change` to every command, pool and collapser or, if any would be invalid, to none.
    fn rerank(&self, change: impl FnOnce(&mut Ranking)) -> Result<(), InvalidSetting> {
        let mut catalog = self.0.catalog.lock();
        let mut ranking = catalog.ranking.clone();
        change(&mut ranking);

        for key in ranking.pool_code.keys() {
            ranking.pool(key).checked(key)?;
        }
        let plan = |command: &Command| {
            let code = command.code();
            let resolved = ranking.checked_command(command.name(), &code)?;
            Ok((command.clone(), code, resolved))
        };
        let plans = self
            .commands()
            .values()
            .map(plan)
            .collect::<Result<Vec<_>, InvalidSetting>>()?;
        let collapsers = catalog
            .collapsers
            .iter()
            .map(|(key, entry)| Ok((&entry.state, ranking.checked_collapser(key, &entry.code)?)))
            .collect::<Result<Vec<_>, InvalidSetting>>()?;

        for (state, settings) in collapsers {
            state.configure(settings);
        }
        for (key, pool) in &catalog.pools {
            pool.configure(ranking.pool(key));
        }
        catalog.ranking = ranking;
        for (command, code, resolved) in plans {
            command.apply(&mut catalog, code, resolved);
        }
        Ok(())
    }

    fn commands(&self) -> RwLockReadGuard<'_, BTreeMap<Arc<str>, Command>> {
        self.0
            .commands
            .read()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, key: &str) -> Option<Command> {
        self.commands().get(key).cloned()
    }

    fn is_full(&self, catalog: &Catalog) -> bool {
        self.commands().len() - catalog.keyed.len() >= MAX_COMMANDS
    }

    fn insert(
        &self,
        catalog: &mut Catalog,
        key: Arc<str>,
        code: CommandSettings,
        resolved: ResolvedCommand,
    ) -> Command {
        let command = Command::new(key.clone(), self.0.catalog.clone(), catalog, code, resolved);
        self.0
            .commands
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(key, command.clone());
        command
    }
}
