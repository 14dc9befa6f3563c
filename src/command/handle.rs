use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwap;

use super::{
    CommandSettings,
    catalog::{Catalog, SharedCatalog},
};
use crate::{
    CircuitBreaker, RequestScope, ThreadPool,
    fallback::Limits,
    metrics::Recorder,
    request_cache::Cache,
    semaphore::Permits,
    settings::{InvalidSetting, Isolation, Resolved, ResolvedCommand, table},
    support::AtomicNanos,
};

/// A named dependency: one breaker, one bulkhead, live settings and metrics. Clones share them all.
///
/// It comes from a [`Registry`](crate::Registry). Guard a service with [`layer`](Self::layer), or
/// one call with [`run`](Self::run).
///
/// ```
/// use std::time::Duration;
/// use tower_hystrix::{Event, Registry};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let registry = Registry::new();
/// let users = registry.command_with("users", |users| users.timeout(Duration::from_millis(250)))?;
///
/// let name = users.run(async { Err::<&str, _>("down") }).fallback(|_error| Ok("guest")).await?;
/// assert_eq!(name, "guest");
/// assert_eq!(users.snapshot().total[Event::Failure], 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Command(pub(super) Arc<Inner>);

/// Each layer's state holds its own settings in atomics, which is how calls read them with no lock.
pub(super) struct Inner {
    pub(super) recorder: Arc<Recorder>,
    pub(super) breaker: CircuitBreaker,
    pub(super) permits: Arc<Permits>,
    pub(super) fallback: Arc<Limits>,
    pub(super) cache: Cache<String>,
    pub(super) cache_enabled: Arc<AtomicBool>,
    pub(super) timeout: AtomicNanos,
    pub(super) uses_pool: AtomicBool,
    pub(super) current: ArcSwap<Current>,
    /// A keyed layer has dropped it from its registry.
    pub(super) evicted: AtomicBool,
    #[cfg(feature = "retry")]
    pub(super) retry_budget: OnceLock<super::retry::RetryBudget>,
    catalog: Arc<SharedCatalog>,
}

/// One version of a command's settings.
pub(super) struct Current {
    pub(super) code: CommandSettings,
    pub(super) settings: Resolved,
    pub(super) pool_key: Arc<str>,
    /// Under `SEMAPHORE`, only a blocking call needs it.
    pool: OnceLock<ThreadPool>,
}

impl Current {
    fn new(catalog: &mut Catalog, code: CommandSettings, resolved: ResolvedCommand) -> Arc<Self> {
        let ResolvedCommand { settings, pool_key } = resolved;
        let pool = match settings.get(&table::ISOLATION) {
            Isolation::Thread => catalog.pool(&pool_key).into(),
            Isolation::Semaphore => OnceLock::new(),
        };
        Arc::new(Self {
            code,
            settings,
            pool_key,
            pool,
        })
    }
}

impl Command {
    pub(super) fn new(
        key: Arc<str>,
        shared_catalog: Arc<SharedCatalog>,
        catalog: &mut Catalog,
        code: CommandSettings,
        resolved: ResolvedCommand,
    ) -> Self {
        let current = Current::new(catalog, code, resolved);
        let recorder = Arc::new(Recorder::new(key.clone(), &current.settings));
        let cache_enabled = Arc::<AtomicBool>::default();
        let command = Self(Arc::new(Inner {
            breaker: CircuitBreaker::new(key, &current.settings),
            permits: Arc::new(Permits::of_command()),
            fallback: Arc::new(Limits::of_command(recorder.clone())),
            cache: Cache::new().bind(cache_enabled.clone(), recorder.clone()),
            cache_enabled,
            recorder,
            timeout: AtomicNanos::default(),
            uses_pool: AtomicBool::new(false),
            current: ArcSwap::new(current.clone()),
            evicted: AtomicBool::new(false),
            #[cfg(feature = "retry")]
            retry_budget: OnceLock::new(),
            catalog: shared_catalog,
        }));
        command.configure_layers(&current.settings);
        command
    }

    /// The command key.
    pub fn key(&self) -> &str {
        self.name()
    }

    pub(super) fn name(&self) -> &Arc<str> {
        &self.0.recorder.name
    }

    /// The command's breaker, to watch or force.
    pub fn circuit_breaker(&self) -> &CircuitBreaker {
        &self.0.breaker
    }

    /// Changes the settings that `change` sets. Breaker state, metrics and running calls are kept.
    ///
    /// # Errors
    ///
    /// If a setting is out of its range. The command is then as it was.
    pub fn update(
        &self,
        change: impl FnOnce(CommandSettings) -> CommandSettings,
    ) -> Result<(), InvalidSetting> {
        let changes = change(CommandSettings::default());
        self.merge(&mut self.0.catalog.lock(), changes)
    }

    /// Forgets, in the current scope, the result of the call with this
    /// [`cache_key`](crate::Run::cache_key).
    pub fn invalidate(&self, cache_key: impl fmt::Display) {
        self.0
            .cache
            .invalidate(RequestScope::current().as_ref(), &cache_key.to_string());
    }

    pub(super) fn merge(
        &self,
        catalog: &mut Catalog,
        changes: CommandSettings,
    ) -> Result<(), InvalidSetting> {
        let code = self.code().merged(&changes);
        let resolved = catalog.ranking.checked_command(self.name(), &code)?;
        self.apply(catalog, code, resolved);
        Ok(())
    }

    pub(crate) fn recorder(&self) -> &Recorder {
        &self.0.recorder
    }

    pub(super) fn is_evicted(&self) -> bool {
        self.0.evicted.load(Ordering::Relaxed)
    }

    pub(super) fn code(&self) -> CommandSettings {
        self.0.current.load().code.clone()
    }

    pub(super) fn apply(
        &self,
        catalog: &mut Catalog,
        code: CommandSettings,
        resolved: ResolvedCommand,
    ) {
        let current = Current::new(catalog, code, resolved);
        self.0.current.store(current.clone());
        self.configure_layers(&current.settings);
    }

    fn configure_layers(&self, settings: &Resolved) {
        let inner = &*self.0;
        inner.recorder.configure(settings);
        inner.breaker.configure(settings);
        inner.permits.configure(settings);
        inner.fallback.configure(settings);
        inner.cache_enabled.store(
            settings.get(&table::REQUEST_CACHE_ENABLED),
            Ordering::Relaxed,
        );
        let timeout_enabled = settings.get(&table::TIMEOUT_ENABLED);
        inner.timeout.set(if timeout_enabled {
            settings.get(&table::TIMEOUT)
        } else {
            Duration::MAX
        });
        inner.uses_pool.store(
            settings.get(&table::ISOLATION) == Isolation::Thread,
            Ordering::Release,
        );
    }

    pub(super) fn pool(&self) -> ThreadPool {
        let current = self.0.current.load();
        current
            .pool
            .get_or_init(|| self.0.catalog.lock().pool(&current.pool_key))
            .clone()
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}
