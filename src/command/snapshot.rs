//! A plain copy of a command's figures.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{
    Command, ExperimentSnapshot, Observation, SharingSnapshot, experiment::IGNORED_EXPERIMENT,
};
use crate::{
    call::Guard,
    circuit_breaker::{ChangeCause, CircuitSnapshot, CircuitState},
    context::Priority,
    judge::overdue_beside,
    metrics::{
        Circuit, Condition, Diagnosis, Event, EventCounts, Facts, Latencies, Monitor, Monitored,
        Outcomes, RecentError, Silence,
    },
    replicas::ReplicaSnapshot,
    semaphore::LimitChange,
    settings::{Isolation, Resolved, SettingSnapshot, table},
    support::{Nanos, Timestamp},
};

/// Calls are not said to hang sooner, however quick they usually are.
const SOONEST_HUNG: Nanos = Nanos::from_millis(2000);
/// Calls with no timeout are said to hang after this long, if none has ever succeeded.
const HUNG_FROM_THE_START: Nanos = Nanos::from_millis(10_000);

/// A [`Command`] at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandSnapshot {
    /// The command key.
    pub key: Arc<str>,
    /// The group key.
    pub group: Arc<str>,
    /// The key of the pool that it uses, or would use.
    pub thread_pool: Arc<str>,
    /// The bulkhead that its settings name.
    pub isolation: Isolation,
    /// The bulkhead that its calls meet, which is the pool for blocking ones, and how full it is.
    pub bulkhead: BulkheadSnapshot,
    /// Its waits, and the rates that hold its calls back.
    pub sharing: SharingSnapshot,
    /// How it is doing now, and why.
    pub diagnosis: Diagnosis,
    /// Its last five distinct errors and those of its fallback, newest first.
    pub recent_errors: Vec<RecentError>,
    /// Its breaker.
    pub circuit: CircuitSnapshot,
    /// The events of the rolling window.
    pub rolling: EventCounts,
    /// The events since the command was made.
    pub total: EventCounts,
    /// The latencies of the latency window.
    pub latency: Latencies,
    /// Calls that are past the bulkhead and have not ended.
    pub running: usize,
    /// The most that ran at once in the rolling window.
    pub peak_running: usize,
    /// Permits of its semaphore that are taken.
    pub permits_in_use: usize,
    /// How many permits its semaphore has.
    pub permit_limit: usize,
    /// Whether that limit adapts. It never does under [`Isolation::Thread`].
    pub is_limit_adaptive: bool,
    /// The last move of an adaptive limit, if it has made one.
    pub last_limit_change: Option<LimitChange>,
    /// Async fallbacks that are running.
    pub fallbacks_running: usize,
    /// Response streams that have been handed on and have not ended.
    pub open_streams: usize,
    /// Its replicas, in the order of their list. Empty if nothing balances over them.
    pub replicas: Vec<ReplicaSnapshot>,
    /// The experiment that is injecting faults into its calls, if one is.
    pub experiment: Option<ExperimentSnapshot>,
    /// What it would have done, and the timeout that it suggests, if it has ever only observed.
    pub observation: Option<Observation>,
    /// How many calls experiments have failed, hung or delayed since the command was made.
    pub injected_calls: u64,
    /// How many calls the dependency has throttled since the command was made, and how many were
    /// refused to keep within its quota. Each also has an outcome.
    pub throttled_calls: u64,
    /// How many of its failures since then only passed on the refusal of a command nested in it.
    pub passed_on_calls: u64,
    /// Why some of its configuration is not in force, in the words of the log.
    pub warning: Option<&'static str>,
    rejected: [u64; Priority::ALL.len()],
    pub(crate) settings: Resolved,
    /// How many calls have gone wrong since the command was made, as a diagnosis counts them.
    #[cfg(feature = "dashboard")]
    pub(crate) total_errors: u64,
    /// The settings in code, which give the experiment's if the configuration's are ignored.
    settings_in_code: Option<Resolved>,
}

/// The semaphore or the pool that a [`Command`]'s calls meet, at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BulkheadSnapshot {
    /// The pool's key, or `None` for the command's semaphore.
    pub pool: Option<Arc<str>>,
    /// How many permits or threads are taken. A pool's may be another command's.
    pub in_use: usize,
    /// The most that were taken at once in the rolling window.
    pub peak: usize,
    /// How many may be. `None` while an adaptive limit holds nothing back, or it only observes.
    pub limit: Option<usize>,
}

impl CommandSnapshot {
    /// How many calls of this priority its bulkhead has rejected since the command was made.
    pub fn rejected(&self, priority: Priority) -> u64 {
        self.rejected[priority as usize]
    }

    /// Each setting in force, with its source.
    pub fn settings(&self) -> Vec<SettingSnapshot> {
        let mut settings = self.settings.snapshot();
        let in_code = self.settings_in_code.iter().flat_map(Resolved::snapshot);
        for own in in_code.filter(|it| it.property.starts_with("experiment.")) {
            if let Some(ignored) = settings.iter_mut().find(|it| it.property == own.property) {
                *ignored = own;
            }
        }
        settings
    }
}

impl Command {
    /// Its counts, latencies, breaker and settings now.
    pub fn snapshot(&self) -> CommandSnapshot {
        let (inner, current, now) = (&*self.0, self.0.current.load(), Timestamp::now());
        let (rolling, total) = inner.recorder.counts(now);
        let (diagnosis, recent_errors) = self.diagnose(now);
        // Every caller may be stuck, and then no call is left to tell the log.
        self.report_hang(now);
        let outcomes = self.outcomes();
        let ignored_experiment = current.ignored_plan();
        let mut circuit = inner.breaker.snapshot();
        circuit.forced &= !self.is_observing();
        CommandSnapshot {
            bulkhead: self.bulkhead_in_use(now, &rolling),
            throttled_calls: outcomes.throttled,
            passed_on_calls: outcomes.passed_on,
            #[cfg(feature = "dashboard")]
            total_errors: outcomes.errors(),
            warning: ignored_experiment.map(|_| IGNORED_EXPERIMENT),
            settings_in_code: ignored_experiment.map(|_| current.code.settings()),
            sharing: self.sharing(),
            diagnosis,
            recent_errors,
            key: self.name().clone(),
            group: current.code.group().unwrap_or(self.name()).clone(),
            thread_pool: current.pool_key.clone(),
            isolation: current.stated().get(&table::ISOLATION),
            circuit,
            rolling,
            total,
            latency: inner.recorder.latencies(now),
            running: self.running(),
            peak_running: inner.recorder.peak.read(now, self.running()),
            permits_in_use: inner.permits.in_use(),
            permit_limit: inner.permits.limit(),
            is_limit_adaptive: current.settings.get(&table::ADAPTIVE_ENABLED)
                && current.settings.get(&table::ISOLATION) == Isolation::Semaphore,
            last_limit_change: inner.permits.last_limit_change(),
            fallbacks_running: inner.fallback.running(),
            open_streams: inner.recorder.open_streams.taken(),
            replicas: (inner.replicas.get()).map_or_else(Vec::new, |set| set.snapshot(now)),
            experiment: self.experiment(),
            observation: self.observation(current.stated()),
            injected_calls: inner.experiment.injected.load(Relaxed),
            rejected: inner.recorder.rejected_by_priority(),
            settings: current.stated().clone(),
        }
    }

    fn bulkhead_in_use(&self, now: Timestamp, rolling: &EventCounts) -> BulkheadSnapshot {
        let (current, permits) = (self.0.current.load(), &self.0.permits);
        let refused = rolling[Event::SemaphoreRejected];
        // A command that makes calls of both kinds is held back by the bulkhead that refuses more.
        if let Some(pool) = current.pool.get()
            && refused <= rolling[Event::ThreadPoolRejected]
        {
            let pool = pool.snapshot();
            return BulkheadSnapshot {
                pool: Some(pool.name),
                in_use: pool.active,
                peak: pool.peak_active,
                limit: Some(pool.maximum_size),
            };
        }
        let (settings, limit) = (&current.settings, permits.limit());
        let holds_nothing_back = settings.get(&table::ADAPTIVE_ENABLED)
            && !settings.is_assigned(&table::ADAPTIVE_MAX)
            && limit >= settings.get(&table::ADAPTIVE_MAX)
            && refused == 0;
        BulkheadSnapshot {
            pool: None,
            in_use: permits.in_use(),
            peak: self.recorder().peak.read(now, self.running()),
            limit: (!holds_nothing_back && !self.is_observing()).then_some(limit),
        }
    }
}

impl Monitored for Command {
    #[inline]
    fn monitor(&self) -> &Monitor {
        &self.recorder().monitor
    }

    fn monitored_key(&self) -> &Arc<str> {
        self.name()
    }

    fn counted(&self) -> Outcomes {
        self.recorder().totals()
    }

    fn rolling_window(&self) -> Nanos {
        let settings = &self.0.current.load().settings;
        settings.get(&table::ROLLING_WINDOW).into()
    }

    fn facts(&self, now: Timestamp) -> Facts {
        Facts {
            is_in_use: !self.is_idle(now) || self.recorder().open_streams.taken() > 0,
            circuit: circuit_facts(&self.0.breaker.snapshot()),
            silence: weigh_silence(self, now),
        }
    }

    fn admitted(&self) -> u64 {
        self.recorder().departed() + self.running() as u64
    }

    fn hanging(&self, now: Timestamp) -> u64 {
        let recorder = self.recorder();
        let running = self.running() as u64;
        let silence = self.silence(now);
        if silence >= Some(SOONEST_HUNG) && weigh_silence(self, now) == Silence::Hung {
            return running;
        }
        // A timeout ends the calls that hang among others that do not, and counts them.
        if running == 0 || self.current_timeout().finite().is_some() {
            return 0;
        }
        // Calls are not timed while they run. But if more had been admitted by some time than have
        // departed by now, the rest have been running since then.
        let older_than = |age: Nanos| {
            let admitted = recorder.monitor.admitted_by(now - age);
            admitted.saturating_sub(recorder.departed()).min(running)
        };
        match older_than(SOONEST_HUNG) {
            0 => 0,
            _ => older_than(overdue_after(self).max(SOONEST_HUNG)),
        }
    }

    fn is_at_built_in_limit(&self) -> bool {
        let (settings, permits) = (&self.0.current.load().settings, &self.0.permits);
        !settings.is_assigned(&table::MAX_CONCURRENT)
            && !settings.is_assigned(&table::ADAPTIVE_ENABLED)
            && permits.in_use() >= permits.limit()
    }
}

fn circuit_facts(circuit: &CircuitSnapshot) -> Circuit {
    let Some(outage) = circuit.outage else {
        let closing = circuit.recent_changes.last();
        return closing.map_or(Circuit::NeverOpened, |it| Circuit::ClosedAt(it.at));
    };
    if circuit.forced {
        return Circuit::ForcedOpen;
    }
    Circuit::Tripped {
        condition: match circuit.state {
            CircuitState::HalfOpen => Condition::HalfOpen,
            _ => Condition::Open,
        },
        by_slow_calls_at: (outage.cause == ChangeCause::SlowCallRate).then_some(outage.since),
    }
}

/// How long a call may go unanswered before that is unusual.
fn overdue_after(command: &Command) -> Nanos {
    let history = command.0.breaker.history();
    match history.and_then(|it| it.slowest_success) {
        Some(slowest) => overdue_beside(slowest),
        None => (command.current_timeout().finite()).unwrap_or(HUNG_FROM_THE_START),
    }
}

fn weigh_silence(command: &Command, now: Timestamp) -> Silence {
    let Some(length) = command.silence(now) else {
        return Silence::Usual;
    };
    let timeout = command.current_timeout();
    match length {
        _ if length < overdue_after(command) => Silence::Usual,
        // Past the timeout, either calls have timed out and say so, or they are long uploads.
        _ if length < SOONEST_HUNG || length >= timeout => Silence::Overdue,
        _ => Silence::Hung,
    }
}
