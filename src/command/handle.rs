use std::{
    fmt,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering, fence},
    },
};

use arc_swap::ArcSwap;

use super::{
    Catalog, Code, CommandSettings, KeyedSettings,
    experiment::{Experiment, Plan},
    observing::Observer,
    sharing::Waits,
};
use crate::{
    call::FinishTerms,
    circuit_breaker::CircuitBreaker,
    context::{Reprieve, RequestScope},
    error::Knob,
    fallback::Limits,
    metrics::{Parts, Recorder},
    rate_limit::Limiter,
    replicas::ReplicaSet,
    request_cache::Cache,
    semaphore::Permits,
    settings::{InvalidSetting, Isolation, Resolved, ResolvedCommand, table},
    support::{AtomicNanos, Nanos, Place, Places, Timestamp, sync::lock},
    thread_pool::ThreadPool,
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
pub struct Command(pub(super) Arc<CommandInner>);

/// Each layer's state holds its own settings in atomics, which is how calls read them with no lock.
pub(super) struct CommandInner {
    pub(super) recorder: Arc<Recorder>,
    pub(super) breaker: CircuitBreaker,
    pub(super) permits: Arc<Permits>,
    pub(super) limiter: Arc<Limiter>,
    pub(super) waits: Waits,
    /// Its calls that are running on a pool.
    pub(super) on_threads: Places,
    pub(super) fallback: Limits,
    pub(super) cache: Cache<String>,
    pub(super) cache_enabled: Arc<AtomicBool>,
    pub(super) timeout: AtomicNanos,
    pub(super) uses_pool: AtomicBool,
    /// Whether the current settings have a reprieve.
    pub(super) may_finish: AtomicBool,
    pub(super) is_observing: AtomicBool,
    pub(super) observer: OnceLock<Arc<Observer>>,
    pub(super) experiment: Experiment,
    /// Of its single layers, the one under which an experiment's faults are injected.
    pub(super) innermost_part: OnceLock<Parts>,
    pub(super) current: ArcSwap<Version>,
    /// Held to replace `current` and store it into the layers.
    applying: Mutex<()>,
    #[cfg(feature = "retry")]
    pub(super) retry_budget: OnceLock<super::retry::RetryBudget>,
    /// Made when something first balances over them.
    pub(super) replicas: OnceLock<Arc<ReplicaSet>>,
    catalog: Arc<Catalog>,
}

/// One version of a command's settings.
pub(super) struct Version {
    pub(super) code: Code,
    /// What its layers go by.
    pub(super) settings: Resolved,
    /// While it only observes: the settings that it would enforce, and its place in the catalog.
    withheld: Option<(Resolved, Option<Place>)>,
    pub(super) pool_key: Arc<str>,
    pub(super) reprieve: Option<Reprieve>,
    /// The experiment that code has asked for or allowed.
    plan: Option<Plan>,
    shares_pool: bool,
    /// Under `SEMAPHORE`, only a blocking call needs it.
    pub(super) pool: OnceLock<ThreadPool>,
}

/// `None` if a call is dropped whenever its caller stops waiting.
fn reprieve(settings: &Resolved) -> Option<Reprieve> {
    let on_timeout = settings.get(&table::INTERRUPT_ON_TIMEOUT);
    let on_cancel = settings.get_assigned(&table::INTERRUPT_ON_CANCEL);
    let reprieve = Reprieve {
        outlives_timeout: !on_timeout,
        outlives_caller: !on_cancel.unwrap_or(on_timeout),
        limit: settings.get(&table::FINISH_TIMEOUT).into(),
    };
    (reprieve.outlives_timeout || reprieve.outlives_caller).then_some(reprieve)
}

impl Version {
    fn new(key: &Arc<str>, catalog: &Catalog, code: Code) -> Self {
        let ResolvedCommand {
            settings,
            pool_key,
            shares_pool,
        } = catalog.ranking().command(key, &code);
        let (settings, withheld) = match settings.get(&table::OBSERVE_ONLY) {
            true => (settings.passive(), Some(settings)),
            false => (settings, None),
        };
        let plan = match code.allows_experiments() || withheld.is_some() {
            true => Plan::of(&settings),
            false => Plan::of(&code.settings()),
        };
        Self {
            reprieve: reprieve(&settings),
            plan,
            code,
            settings,
            withheld: withheld.map(|it| (it, catalog.observers.take(usize::MAX))),
            pool_key,
            shares_pool,
            pool: OnceLock::new(),
        }
    }

    /// The settings as code and the configuration give them.
    pub(super) fn stated(&self) -> &Resolved {
        self.withheld.as_ref().map_or(&self.settings, |it| &it.0)
    }

    /// The experiment that the configuration asks for in vain.
    pub(super) fn ignored_plan(&self) -> Option<Plan> {
        Plan::of(&self.settings).filter(|&asked| Some(asked) != self.plan)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.code == other.code
            && self.stated() == other.stated()
            && self.shares_pool == other.shares_pool
    }
}

impl Command {
    /// `code` has been checked.
    pub(crate) fn new(key: Arc<str>, catalog: Arc<Catalog>, code: Code) -> Self {
        let current = Arc::new(Version::new(&key, &catalog, code));
        let recorder = Arc::new(Recorder::new(key.clone(), &current.settings));
        let cache_enabled = Arc::<AtomicBool>::default();
        let command = Self(Arc::new(CommandInner {
            breaker: CircuitBreaker::new(key, &current.settings, Arc::downgrade(&catalog.changes)),
            permits: Arc::new(Permits::of_command()),
            limiter: Arc::new(Limiter::of_command()),
            waits: Waits::default(),
            on_threads: Places::default(),
            fallback: Limits::of_command(recorder.clone()),
            cache: Cache::new().bind(cache_enabled.clone(), recorder.clone()),
            cache_enabled,
            recorder,
            timeout: AtomicNanos::default(),
            uses_pool: AtomicBool::new(false),
            may_finish: AtomicBool::new(false),
            is_observing: AtomicBool::new(false),
            observer: OnceLock::new(),
            experiment: Experiment::default(),
            innermost_part: OnceLock::new(),
            current: ArcSwap::new(current.clone()),
            applying: Mutex::new(()),
            #[cfg(feature = "retry")]
            retry_budget: OnceLock::new(),
            replicas: OnceLock::new(),
            catalog,
        }));
        // A key that is made late, or again, gets only what is left of a configured experiment.
        let configured_at = command.0.catalog.ranking().experiments_changed_at;
        let since = configured_at.filter(|_| Plan::of(&current.code.settings()).is_none());
        command.configure_layers(&current, since.unwrap_or_else(Timestamp::now));
        if current.ignored_plan().is_some() && current.code.keyed.is_none() {
            command.warn_of_ignored_experiment();
        }
        command
    }

    /// The command key.
    pub fn key(&self) -> &str {
        self.name()
    }

    pub(crate) fn name(&self) -> &Arc<str> {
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
        let changed = |code: &Code| Code {
            own: code.own.merged(&changes),
            keyed: code.keyed.clone(),
        };
        // Callers repeat `command_with` for each request, and must not wait for a reload.
        let code = self.code();
        if changed(&code) == code {
            return Ok(());
        }
        let catalog = &self.0.catalog;
        let _change = catalog.begin_change();
        catalog
            .ranking()
            .check_command(self.name(), &changed(&self.code()))?;
        self.apply(changed);
        Ok(())
    }

    /// Forgets, in the current scope, the result of the call with this
    /// [`cache_key`](super::Run::cache_key).
    pub fn invalidate(&self, cache_key: impl fmt::Display) {
        self.0
            .cache
            .invalidate(RequestScope::current().as_ref(), &cache_key.to_string());
    }

    pub(crate) fn recorder(&self) -> &Recorder {
        &self.0.recorder
    }

    pub(crate) fn code(&self) -> Code {
        self.0.current.load().code.clone()
    }

    /// Makes it a key of a keyed layer. Where two layers set one thing, the first holds.
    pub(crate) fn join(&self, keyed: &Arc<KeyedSettings>) {
        if self.0.current.load().code.keyed.as_ref() == Some(keyed) {
            return;
        }
        let under = |first: &Arc<KeyedSettings>| {
            Arc::new(KeyedSettings {
                group: first.group.clone(),
                settings: keyed.settings.merged(&first.settings),
            })
        };
        self.apply(|code| Code {
            own: code.own.clone(),
            keyed: Some(code.keyed.as_ref().map_or_else(|| keyed.clone(), under)),
        });
    }

    /// Takes up the ranking that is now in force.
    pub(crate) fn refresh(&self) {
        self.apply(Code::clone);
    }

    /// Reads the code and the ranking under the lock, so the last to apply has the newest of both.
    fn apply(&self, change: impl FnOnce(&Code) -> Code) {
        let _applying = lock(&self.0.applying);
        let before = self.0.current.load_full();
        let current = Arc::new(Version::new(
            self.name(),
            &self.0.catalog,
            change(&before.code),
        ));
        if !current.is_same_as(&before) {
            self.0.current.store(current.clone());
            self.configure_layers(&current, Timestamp::now());
            if current
                .ignored_plan()
                .is_some_and(|it| Some(it) != before.ignored_plan())
            {
                self.warn_of_ignored_experiment();
            }
        }
    }

    /// Whether anything holds a handle beside this one.
    pub(crate) fn has_clones(&self) -> bool {
        let has_clones = Arc::strong_count(&self.0) > 1;
        // What was done through a handle before it was dropped must be seen from here on.
        fence(Ordering::Acquire);
        has_clones
    }

    /// Whether a user has given it settings of its own, or holds, watches or forces its breaker.
    pub(crate) fn is_claimed(&self) -> bool {
        self.0.current.load().code.own != CommandSettings::default() || self.0.breaker.is_claimed()
    }

    /// Whether no call is running, none ended in the rolling window, and none still counts toward a
    /// rate.
    pub(crate) fn is_idle(&self, now: Timestamp) -> bool {
        self.running() == 0
            && self.0.recorder.counts(now).0.calls() == 0
            && !self.0.limiter.remembers(now)
    }

    /// How many of its calls and fallbacks hold a permit, or wait to be sent.
    pub(crate) fn places_in_use(&self) -> usize {
        self.0.permits.in_use() + self.0.fallback.running() + self.sharing().waiting
    }

    pub(crate) fn admission(&self) -> &crate::call::Admission {
        &self.0.permits.admission
    }

    pub(crate) const TIMEOUT_KNOB: &Knob = &Knob::Setting(&table::TIMEOUT.property);

    /// `FOREVER` while the timeout is off.
    #[inline]
    pub(crate) fn current_timeout(&self) -> Nanos {
        self.0.timeout.get()
    }

    /// How long a call may go on after its caller has left. `None` if such calls are dropped.
    pub(super) fn terms(&self) -> Option<FinishTerms> {
        Some(FinishTerms {
            reprieve: self.0.current.load().reprieve?,
            command: Some(self.name().clone()),
            knob: Knob::Setting(&table::FINISH_TIMEOUT),
        })
    }

    /// A new experiment runs from `since`.
    fn configure_layers(&self, current: &Version, since: Timestamp) {
        let (inner, settings) = (&*self.0, &current.settings);
        inner.experiment.configure(self.key(), current.plan, since);
        inner
            .may_finish
            .store(current.reprieve.is_some(), Ordering::Relaxed);
        inner.recorder.configure(settings, self.running());
        inner.breaker.configure(settings);
        inner.permits.configure(settings);
        inner.limiter.configure(settings);
        inner.fallback.configure(settings);
        self.configure_replicas();
        inner.cache_enabled.store(
            settings.get(&table::REQUEST_CACHE_ENABLED),
            Ordering::Relaxed,
        );
        inner.timeout.set(settings.timeout());
        let uses_pool = settings.get(&table::ISOLATION) == Isolation::Thread;
        if uses_pool {
            // So that the pool is in the metrics before its first call.
            self.pool();
        }
        inner.uses_pool.store(uses_pool, Ordering::Release);
        if let Some((withheld, _)) = &current.withheld {
            let pool = (withheld.get(&table::ISOLATION) == Isolation::Thread)
                .then(|| inner.catalog.ranking().pool(&current.pool_key));
            let observer = inner.observer.get_or_init(|| Observer::new(self.name()));
            observer.configure(withheld, pool);
        }
        (inner.is_observing).store(current.withheld.is_some(), Ordering::Relaxed);
    }

    pub(super) fn pool(&self) -> ThreadPool {
        let current = self.0.current.load();
        let find = || match self.0.catalog.pool(&current.pool_key) {
            pool if current.shares_pool => pool.share_of(self.0.recorder.id),
            pool => pool,
        };
        current.pool.get_or_init(find).clone()
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}
