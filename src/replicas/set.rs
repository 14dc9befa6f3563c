//! A command's replicas: the list in force, its sources, and what all calls to them share.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use tokio::{
    sync::{Notify, futures::OwnedNotified},
    task::AbortHandle,
    time::{Timeout, timeout},
};

use super::{budget::AttemptBudget, hedging::Hedging, replica::Replica};
use crate::{
    error::Error,
    judge::Ending,
    metrics::{Event, Recorder},
    rate_limit::Limiter,
    settings::{Address, Assignments, Resolved, Section, ValueSource, table},
    support::{Timestamp, sync::lock},
};

/// How many further attempts may be saved up, besides one for each that is running. A replica that
/// is killed fails all its calls at once.
const SAVED_ATTEMPTS: i64 = 100;

pub(crate) struct ReplicaSet {
    pub(super) recorder: Arc<Recorder>,
    limiter: Arc<Limiter>,
    state: Mutex<Membership>,
    /// Rises with each change of the list.
    pub(super) version: AtomicU64,
    pub(super) turn: AtomicUsize,
    /// Tells the calls that wait for a first list.
    discovered: Arc<Notify>,
    pub(super) max_retries: AtomicU32,
    budget_percentage: AtomicU32,
    budget: AttemptBudget,
    hedges: AtomicBool,
    hedging: OnceLock<Box<Hedging>>,
}

struct Membership {
    replicas: Vec<Arc<Replica>>,
    /// What each replica's breaker and limit are configured with.
    settings: Resolved,
    /// The list in the command's settings, and whether code has set it.
    listed: Option<(Vec<Address>, bool)>,
    discovered: Option<Vec<Address>>,
    /// Why discovery's last result was not a usable list.
    problem: Option<String>,
    discovery: Option<AbortHandle>,
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.discovery.take().inspect(AbortHandle::abort);
    }
}

impl ReplicaSet {
    /// Makes a set that is empty until it is configured.
    pub(crate) fn new(recorder: Arc<Recorder>, limiter: Arc<Limiter>) -> Self {
        Self {
            recorder,
            limiter,
            state: Mutex::new(Membership {
                replicas: Vec::new(),
                settings: Resolved::new(Section::Command, []),
                listed: None,
                discovered: None,
                problem: None,
                discovery: None,
            }),
            version: AtomicU64::new(0),
            turn: AtomicUsize::new(0),
            discovered: Arc::default(),
            max_retries: AtomicU32::new(0),
            budget_percentage: AtomicU32::new(0),
            budget: AttemptBudget::new(SAVED_ATTEMPTS),
            hedges: AtomicBool::new(false),
            hedging: OnceLock::new(),
        }
    }

    /// Reads the command's settings under the lock, so that the last to configure has the newest.
    pub(crate) fn configure(&self, settings: impl FnOnce() -> Resolved) {
        let mut state = lock(&self.state);
        let settings = settings();
        (self.max_retries).store(settings.get(&table::REPLICA_RETRIES), Relaxed);
        (self.budget_percentage).store(settings.get(&table::RETRY_BUDGET), Relaxed);
        self.hedges.store(settings.get(&table::HEDGE), Relaxed);

        let of_replicas = settings_of_replicas(&settings);
        if of_replicas != state.settings {
            (state.replicas.iter()).for_each(|replica| replica.configure(&of_replicas));
            state.settings = of_replicas;
        }
        let is_from_code =
            settings.assignment(&table::REPLICA_ADDRESSES).source == ValueSource::Code;
        let text = settings.get(&table::REPLICA_ADDRESSES);
        let addresses = text.and_then(|text| Address::parse_all(text.split(',')).ok());
        state.listed = addresses.map(|addresses| (addresses, is_from_code));
        self.update(&mut state);
    }

    /// Stops any earlier discovery.
    pub(super) fn begin_discovery(&self, task: AbortHandle) {
        let earlier = lock(&self.state).discovery.replace(task);
        earlier.inspect(AbortHandle::abort);
    }

    /// A problem leaves the last list in force.
    pub(super) fn discover(&self, news: Result<Vec<Address>, String>) {
        let mut state = lock(&self.state);
        let problem = news.as_ref().err().cloned();
        let is_new_problem = std::mem::replace(&mut state.problem, problem.clone()) != problem;
        if let Ok(addresses) = news {
            state.discovered = Some(addresses);
            self.update(&mut state);
        }
        let kept = state.replicas.len();
        drop(state);
        self.discovered.notify_waiters();
        if let Some(problem) = problem.filter(|_| is_new_problem) {
            let command = &*self.recorder.name;
            tracing::warn!(command, kept, "the replicas stay as they were: {problem}");
        }
    }

    /// A file outranks discovery, which outranks code. Replicas that stay keep what is known of them.
    fn update(&self, state: &mut Membership) {
        let addresses = match (&state.listed, &state.discovered) {
            (Some((list, false)), _) | (_, Some(list)) | (Some((list, true)), None) => list,
            (None, None) => return,
        };
        let known = HashMap::<_, _>::from_iter(state.replicas.iter().map(|it| (&it.address, it)));
        if addresses.len() == known.len() && addresses.iter().all(|it| known.contains_key(it)) {
            return;
        }
        let replica = |address: &Address| match known.get(address) {
            Some(&known) => known.clone(),
            None => Replica::new(&self.recorder.name, address.clone(), &state.settings).into(),
        };
        state.replicas = addresses.iter().map(replica).collect();
        self.version.fetch_add(1, Relaxed);
    }

    /// The replicas in the order of their list, and its version.
    pub(super) fn list(&self) -> (Vec<Arc<Replica>>, u64) {
        let state = lock(&self.state);
        (state.replicas.clone(), self.version.load(Relaxed))
    }

    /// Waits for discovery's first result, for at most the command's timeout. `None` if there is no
    /// reason to wait.
    pub(super) fn first_discovery(&self) -> Option<Timeout<OwnedNotified>> {
        let state = lock(&self.state);
        let is_awaited =
            state.discovery.is_some() && state.replicas.is_empty() && state.problem.is_none();
        let longest = state.settings.get(&table::TIMEOUT);
        is_awaited.then(|| timeout(longest, self.discovered.clone().notified_owned()))
    }

    /// The error of a call that finds no replica. It is no fault of the dependency's.
    pub(super) fn no_replicas_error(&self) -> Error {
        let (state, key) = (lock(&self.state), &self.recorder.name);
        let cause = match (&state.problem, &state.discovery) {
            (Some(problem), _) => problem.clone(),
            (None, Some(_)) => "discovery has given no list yet".into(),
            (None, None) => format!("set `replicas` in code, or `{key}.ribbon.listOfServers`"),
        };
        let label = "the command has no replicas";
        let error = Error::labelled(label, format!("{label}: {cause}"));
        error.with_ending(Ending::RefusedFurtherIn).sent(false)
    }

    /// Adds a new call's share to the budget. About `running` attempts are under way.
    #[inline]
    pub(super) fn earn(&self, running: usize) {
        let percentage = self.budget_percentage.load(Relaxed).into();
        (self.budget).earn(percentage, SAVED_ATTEMPTS + running as i64);
    }

    /// Pays for a retry or a hedge, from the budget and from any rate that the user has stated.
    pub(super) fn spend(&self, now: Timestamp) -> bool {
        let has_share = self.budget_percentage.load(Relaxed) > 0;
        ((has_share && self.budget.spend()) || self.budget.spend_free(now))
            && self.limiter.send_again()
    }

    /// `None` while hedging is off.
    #[inline]
    pub(super) fn hedging(&self) -> Option<&Hedging> {
        let make = || &**self.hedging.get_or_init(|| Box::new(Hedging::new()));
        self.hedges.load(Relaxed).then(make)
    }

    /// Whether the command has refused a call, or a retry, in its rolling window.
    pub(super) fn is_shedding(&self, now: Timestamp) -> bool {
        let (recent, _) = self.recorder.counts(now);
        let outcomes = recent.outcomes();
        outcomes.rejected + outcomes.short_circuited + recent[Event::RetryDenied] > 0
    }
}

/// A replica's breaker and limit are always adaptive, and measure time against the command's timeout.
fn settings_of_replicas(command: &Resolved) -> Resolved {
    let mut own = Assignments::default();
    own.set(&table::ADAPTIVE_BREAKER, true);
    own.set(&table::ADAPTIVE_ENABLED, true);
    own.set(&table::BREAKER_ENABLED, !command.get(&table::OBSERVE_ONLY));
    own.set(&table::TIMEOUT, command.get(&table::TIMEOUT));
    let has_timeout = command.get(&table::TIMEOUT_ENABLED);
    own.set(&table::TIMEOUT_ENABLED, has_timeout);
    Resolved::new(Section::Command, [&own])
}
