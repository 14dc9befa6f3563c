use std::sync::{Arc, Mutex, Weak};

use tokio::sync::broadcast;

use super::commands::{Cap, Commands, MAX_COMMANDS};
use crate::{
    circuit_breaker::StateChange,
    collapser::{CollapserBuilder, Collapsers},
    command::{Catalog, Code, Command, CommandSettings, KeyedSettings, Ranking},
    settings::{InvalidSetting, table},
    support::{debug_fields, sync::lock},
    thread_pool::{ThreadPool, ThreadPoolBuilder},
};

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
#[derive(Clone, Default)]
pub struct Registry(pub(super) Arc<RegistryInner>);

debug_fields!(Registry, |this| { commands: this.0.commands.all().len() });

pub(super) struct RegistryInner {
    pub(super) catalog: Arc<Catalog>,
    pub(super) commands: Commands,
    pub(super) collapsers: Arc<Collapsers>,
    /// The settings of the keyed layers that are alive.
    keyed: Mutex<Vec<Weak<KeyedSettings>>>,
    /// Trouble since the last good load, such as a failed reload.
    #[cfg(any(feature = "config", feature = "dashboard"))]
    alerts: Mutex<Vec<String>>,
    #[cfg(feature = "metrics")]
    published: std::sync::OnceLock<Arc<dyn std::any::Any + Send + Sync>>,
}

impl Default for RegistryInner {
    fn default() -> Self {
        let catalog = Arc::<Catalog>::default();
        Self {
            commands: Commands::new(catalog.clone()),
            collapsers: Arc::new(Collapsers::new(catalog.clone())),
            catalog,
            keyed: Mutex::default(),
            #[cfg(any(feature = "config", feature = "dashboard"))]
            alerts: Mutex::default(),
            #[cfg(feature = "metrics")]
            published: std::sync::OnceLock::new(),
        }
    }
}

impl Registry {
    /// A registry with no configuration: every setting is Hystrix's default.
    pub fn new() -> Self {
        Self::default()
    }

    /// A registry whose commands need no tuning: what you set holds exactly, and what you leave
    /// unset is measured.
    ///
    /// A command's limit refuses nothing until the dependency is overloaded, and then follows its
    /// capacity. Its circuit opens only when nothing succeeds. The timeout stays 1 s. In a
    /// configuration file, `hystrix.adaptive=true` does the same.
    ///
    /// ```
    /// use tower_hystrix::Registry;
    ///
    /// let registry = Registry::adaptive();
    /// assert!(registry.command("users").snapshot().is_limit_adaptive);
    ///
    /// let mail = registry.command_with("mail", |mail| mail.max_concurrent_requests(5))?;
    /// assert_eq!(mail.snapshot().permit_limit, 5);
    /// # Ok::<_, tower_hystrix::InvalidSetting>(())
    /// ```
    pub fn adaptive() -> Self {
        let registry = Self::new();
        registry.0.catalog.publish(&Arc::new(Ranking {
            is_adaptive: true,
            ..Ranking::default()
        }));
        registry
    }

    /// Has every command [only observe](CommandSettings::observe_only), or stop doing so, from its
    /// next call on. A value in the configuration, or one for a command or a keyed layer, outranks it.
    ///
    /// ```
    /// use tower_hystrix::Registry;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
    /// let registry = Registry::adaptive();
    /// registry.observe_only(true);
    /// let users = registry.command_with("users", |users| users.force_open(true))?;
    /// assert_eq!(users.run(async { std::io::Result::Ok(7) }).await?, 7);
    /// # Ok(()) }
    /// ```
    pub fn observe_only(&self, value: bool) {
        self.rerank(|ranking| ranking.registry_code.set(&table::OBSERVE_ONLY, value))
            .expect("no other setting depends on this one");
    }

    /// Receives each later change of state of any command's circuit, keyed commands included.
    ///
    /// A receiver that falls 4,096 changes behind loses the oldest, and is told so.
    ///
    /// ```
    /// use tower_hystrix::{CircuitState, Registry};
    ///
    /// let registry = Registry::adaptive();
    /// let mut changes = registry.subscribe();
    /// registry.command("users").circuit_breaker().force_open();
    ///
    /// let change = changes.try_recv()?;
    /// assert_eq!((&*change.name, change.to), ("users", CircuitState::Open));
    /// # Ok::<_, tower::BoxError>(())
    /// ```
    pub fn subscribe(&self) -> broadcast::Receiver<StateChange> {
        self.0.catalog.changes.subscribe()
    }

    /// The command with this key, which is made on first use.
    ///
    /// A registry holds 10,000 commands. Any more keys share one command, `overflow`.
    pub fn command(&self, key: impl AsRef<str>) -> Command {
        let commands = &self.0.commands;
        let get = |key, limit| {
            let make = || Some(commands.find_or_make(key, Code::default(), limit)?.1);
            commands.find(key).or_else(make)
        };
        get(key.as_ref(), Cap::Obey)
            .or_else(|| get(OVERFLOW_KEY, Cap::Exempt))
            .expect("no limit applies")
    }

    /// The command with this key, if it has been made. Use it for a key that someone typed.
    pub fn find_command(&self, key: impl AsRef<str>) -> Option<Command> {
        self.0.commands.find(key.as_ref())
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
        let (key, own) = (key.as_ref(), settings(CommandSettings::default()));
        let command = match self.0.commands.find(key) {
            Some(command) => command,
            None => self.make_command(key, own.clone())?,
        };
        // Even if none was found: a call may have made it meanwhile, without these settings.
        command.update(|_| own)?;
        Ok(command)
    }

    fn make_command(&self, key: &str, own: CommandSettings) -> Result<Command, InvalidSetting> {
        let code = Code { own, keyed: None };
        let _change = self.0.catalog.begin_change();
        self.0.catalog.ranking().check_command(&key.into(), &code)?;
        let made = self.0.commands.find_or_make(key, code, Cap::Obey);
        made.map(|(_, command)| command).ok_or_else(|| {
            let problem = format!("a registry holds at most {MAX_COMMANDS} commands");
            InvalidSetting::of_key(key, problem)
        })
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

    /// Begins a [`Collapser`](crate::Collapser), whose settings and metrics go by `key`.
    pub fn collapser<K>(&self, key: impl AsRef<str>) -> CollapserBuilder<K> {
        CollapserBuilder::new(self.0.collapsers.clone(), key.as_ref().into())
    }

    /// Has later changes checked against a keyed layer's settings, for as long as those live.
    pub(super) fn add_keyed(&self, keyed: &Arc<KeyedSettings>) {
        let mut all = lock(&self.0.keyed);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(keyed));
    }

    pub(crate) fn keyed_settings(&self) -> Vec<Arc<KeyedSettings>> {
        lock(&self.0.keyed)
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    /// The keys that have been asked for in `section`, without the cost of a snapshot.
    #[cfg(feature = "config")]
    pub(crate) fn keys(&self, section: crate::settings::Section) -> Vec<Arc<str>> {
        use crate::settings::Section;
        match section {
            Section::Command => {
                let entries = self.0.commands.all().into_iter();
                entries.map(|it| it.command.name().clone()).collect()
            }
            Section::ThreadPool => {
                let pools = self.0.catalog.pools().into_iter();
                pools.map(|pool| pool.name().into()).collect()
            }
            Section::Collapser => {
                let collapsers = self.0.collapsers.snapshots().into_iter();
                collapsers.map(|collapser| collapser.key).collect()
            }
        }
    }

    /// What all of this registry's metrics publishers share. Only they know its type.
    #[cfg(feature = "metrics")]
    pub(crate) fn published<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let shared = self.0.published.get_or_init(|| Arc::new(T::default()));
        shared.clone().downcast().expect("it has one type")
    }

    #[cfg(any(feature = "config", feature = "dashboard"))]
    pub(crate) fn properties(&self) -> Arc<crate::settings::Properties> {
        self.0.catalog.ranking().properties.clone()
    }

    /// Replaces the configuration, and ends the alerts. `properties` must be valid by themselves,
    /// for any key.
    #[cfg(feature = "config")]
    pub(crate) fn set_properties(
        &self,
        properties: Arc<crate::settings::Properties>,
    ) -> Result<(), InvalidSetting> {
        self.rerank(|ranking| ranking.set_properties(properties))?;
        self.alert(Vec::new());
        Ok(())
    }

    #[cfg(any(feature = "dashboard", all(test, feature = "config")))]
    pub(crate) fn alerts(&self) -> Vec<String> {
        lock(&self.0.alerts).clone()
    }

    /// Shows `alerts` on the dashboard, until the next alert or good load.
    #[cfg(feature = "config")]
    pub(crate) fn alert(&self, alerts: Vec<String>) {
        *lock(&self.0.alerts) = alerts;
    }

    /// Applies `change` to every command, pool and collapser or, if any would be invalid, to none.
    ///
    /// Calls go on making commands meanwhile. Those have no code but a keyed layer's, so checking
    /// the layers covers them.
    fn rerank(&self, change: impl FnOnce(&mut Ranking)) -> Result<(), InvalidSetting> {
        let RegistryInner {
            catalog,
            commands,
            collapsers,
            ..
        } = &*self.0;
        let _change = catalog.begin_change();
        let mut ranking = Ranking::clone(&catalog.ranking());
        change(&mut ranking);

        for key in ranking.pool_code.keys() {
            ranking.pool(key).checked(key)?;
        }
        for keyed in self.keyed_settings() {
            ranking.check_keyed(&keyed)?;
        }
        for entry in commands.all() {
            ranking.check_command(entry.command.name(), &entry.command.code())?;
        }
        // The last step that can fail, and the first that changes anything.
        collapsers.rerank(&ranking)?;
        catalog.publish(&Arc::new(ranking));
        commands.refresh();
        Ok(())
    }
}
