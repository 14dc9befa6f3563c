//! Turns snapshots into labelled numbers.

use std::{
    sync::{Arc, LazyLock},
    time::UNIX_EPOCH,
};

use super::families::{self, Family};
use crate::{
    circuit_breaker::CircuitState,
    collapser::CollapserSnapshot,
    command::{CommandSnapshot, Observation},
    context::Priority,
    metrics::Event,
    registry::Snapshot,
    replicas::ReplicaSnapshot,
    support::Id,
    thread_pool::ThreadPoolSnapshot,
};

/// The bounds are the same in every process, since only equal buckets add up across a fleet.
/// They are closest around the default timeout, where slow calls must be told from timeouts.
const LATENCY_BOUNDS: [&str; 28] = [
    "0.001", "0.0025", "0.005", "0.01", "0.015", "0.025", "0.035", "0.05", "0.07", "0.1", "0.15",
    "0.25", "0.35", "0.5", "0.7", "0.9", "1", "1.1", "1.5", "2.5", "3.5", "5", "7", "10", "15",
    "30", "60", "+Inf",
];

const CIRCUIT_STATES: [(CircuitState, &str); 3] = [
    (CircuitState::Closed, "closed"),
    (CircuitState::Open, "open"),
    (CircuitState::HalfOpen, "half_open"),
];

/// The two kinds of rate that a command keeps to.
const STATED: &str = "stated";
const FOUND: &str = "found";

const ENFORCED_OUTCOMES: [Event; 5] = [
    Event::Timeout,
    Event::ShortCircuited,
    Event::ThreadPoolRejected,
    Event::SemaphoreRejected,
    Event::RateLimited,
];

static EVENT_LABELS: LazyLock<Vec<Arc<str>>> = LazyLock::new(|| {
    let label = |event: &Event| event.name().to_ascii_lowercase().into();
    Event::ALL.iter().map(label).collect()
});

/// The label that holds a replica's address.
pub(super) const REPLICA: &str = "replica";

pub(super) type Label = (&'static str, Arc<str>);

/// A command, pool or collapser. Those of one kind begin with the same series, in the same order.
/// An observation's come next, and stay once they are there. Only gauges may follow.
pub(super) struct Subject {
    /// Its kind and key, which all of its series carry.
    pub(super) label: Label,
    /// Changes when the key's counts have begun afresh.
    pub(super) instance: Option<Id>,
    pub(super) series: Vec<Series>,
}

pub(super) struct Series {
    pub(super) family: &'static Family,
    /// Which part of a histogram it is.
    pub(super) suffix: &'static str,
    pub(super) labels: Vec<Label>,
    pub(super) value: f64,
}

pub(super) fn subjects(snapshot: &Snapshot) -> impl Iterator<Item = Subject> {
    let commands = snapshot.commands.iter().map(Subject::of_command);
    let pools = snapshot.thread_pools.iter().map(Subject::of_pool);
    let collapsers = snapshot.collapsers.iter().map(Subject::of_collapser);
    commands.chain(pools).chain(collapsers)
}

impl Subject {
    fn new(kind: &'static str, key: &Arc<str>, instance: Option<Id>) -> Self {
        Self {
            label: (kind, key.clone()),
            instance,
            series: Vec::new(),
        }
    }

    fn add(&mut self, family: &'static Family, value: f64) -> &mut Series {
        self.series.push(Series {
            family,
            suffix: "",
            labels: Vec::new(),
            value,
        });
        self.series.last_mut().expect("just pushed")
    }

    fn of_command(command: &CommandSnapshot) -> Self {
        let mut this = Self::new("command", &command.key, command.latency.command());
        // These labels can change, and on a counter that would begin a new series.
        this.add(&families::INFO, 1.0)
            .label("group", command.group.clone())
            .label("thread_pool", command.thread_pool.clone())
            .label("isolation", command.isolation.to_string().to_lowercase());

        for (&event, name) in Event::ALL.iter().zip(&*EVENT_LABELS) {
            let (family, label) = if event <= Event::ResponseFromCache {
                (&families::CALLS, "outcome")
            } else {
                (&families::EVENTS, "event")
            };
            this.add(family, command.total[event] as f64)
                .label(label, name.clone());
        }

        for priority in Priority::ALL {
            this.add(&families::REJECTED, command.rejected(priority) as f64)
                .label("priority", priority.as_str());
        }

        this.add(&families::THROTTLED, command.throttled_calls as f64);
        this.add(&families::PASSED_ON, command.passed_on_calls as f64);

        let sharing = &command.sharing;
        for (limit, refused) in [
            (STATED, sharing.refused_by_rate_limit),
            (FOUND, sharing.refused_by_quota),
        ] {
            this.add(&families::RATE_LIMITED, refused as f64)
                .label("limit", limit);
        }
        let waits = sharing.waited_calls as f64;
        this.add(&families::WAIT, waits).label("le", "+Inf").suffix = "_bucket";
        this.add(&families::WAIT, sharing.waited_time.as_secs_f64())
            .suffix = "_sum";
        this.add(&families::WAIT, waits).suffix = "_count";
        this.add(&families::WAITING, sharing.waiting as f64);

        let latency = &command.latency;
        for bound in LATENCY_BOUNDS {
            let within = latency.total_within(bound.parse().expect("a bound is a number"));
            this.add(&families::LATENCY, within as f64)
                .label("le", bound)
                .suffix = "_bucket";
        }
        let timed = latency.total_within(f64::INFINITY);
        this.add(&families::LATENCY, latency.total_seconds()).suffix = "_sum";
        this.add(&families::LATENCY, timed as f64).suffix = "_count";

        let circuit = &command.circuit;
        for (state, name) in CIRCUIT_STATES {
            this.add(&families::CIRCUIT_STATE, (circuit.state == state).into())
                .label("state", name);
        }
        this.add(&families::CIRCUIT_FORCED, circuit.forced.into());
        this.add(&families::CIRCUIT_ADAPTIVE, circuit.is_adaptive.into());
        this.add(&families::CIRCUIT_SLOW_CALLS, circuit.slow_calls as f64);
        this.add(
            &families::CIRCUIT_FAILURES_IN_A_ROW,
            circuit.consecutive_failures.into(),
        );
        this.add(&families::RUNNING, command.running as f64);
        this.add(&families::HANGING, command.diagnosis.hanging as f64);
        this.add(&families::PEAK_RUNNING, command.peak_running as f64);
        this.add(&families::PERMITS, command.permits_in_use as f64);
        this.add(&families::PERMIT_LIMIT, command.permit_limit as f64);
        this.add(&families::ADAPTIVE, command.is_limit_adaptive.into());
        this.add(
            &families::FALLBACKS_RUNNING,
            command.fallbacks_running as f64,
        );
        this.add(&families::OPEN_STREAMS, command.open_streams as f64);
        let left = command.experiment.as_ref().map(|it| it.time_left);
        this.add(
            &families::EXPERIMENT_LEFT,
            left.unwrap_or_default().as_secs_f64(),
        );
        this.add(&families::INJECTED, command.injected_calls as f64);
        command
            .observation
            .iter()
            .for_each(|it| this.add_observation(it));
        let condition = command.diagnosis.condition.to_string().replace('-', "_");
        this.add(&families::CONDITION, 1.0)
            .label("condition", condition);
        if let Some((calls, period)) = sharing.rate_limit {
            this.add(&families::RATE_LIMIT, calls as f64 / period.as_secs_f64())
                .label("limit", STATED);
        }
        if let Some(quota) = sharing.quota {
            this.add(&families::RATE_LIMIT, quota).label("limit", FOUND);
        }
        if let Some(change) = command.last_limit_change {
            let at = change.at.duration_since(UNIX_EPOCH).unwrap_or_default();
            this.add(&families::LIMIT_MOVED, at.as_secs_f64())
                .label("cause", change.cause.as_str());
        }
        command.replicas.iter().for_each(|it| this.add_replica(it));
        this
    }

    fn add_observation(&mut self, seen: &Observation) {
        for outcome in ENFORCED_OUTCOMES {
            self.add(&families::WOULD_HAVE, seen.would_have[outcome] as f64)
                .label("outcome", EVENT_LABELS[outcome as usize].clone());
        }
        self.add(&families::OBSERVING, seen.is_active.into());
        if let Some(timeout) = seen.suggested_timeout {
            self.add(&families::SUGGESTED_TIMEOUT, timeout.as_secs_f64());
        }
    }

    fn add_replica(&mut self, replica: &ReplicaSnapshot) {
        let address = Arc::<str>::from(replica.address.to_string());
        self.add(&families::REPLICA_STATE, 1.0)
            .label(REPLICA, address.clone())
            .label("state", replica.state.name());
        let latency = replica.latency.map(|latency| latency.as_secs_f64());
        for (family, value) in [
            (&families::REPLICA_SHARE, Some(replica.share)),
            (&families::REPLICA_LATENCY, latency),
            (&families::REPLICA_RUNNING, Some(replica.running as f64)),
        ] {
            if let Some(value) = value {
                self.add(family, value).label(REPLICA, address.clone());
            }
        }
    }

    fn of_pool(pool: &ThreadPoolSnapshot) -> Self {
        let mut this = Self::new("thread_pool", &pool.name, None);
        this.add(&families::POOL_THREADS, pool.threads as f64);
        this.add(&families::POOL_ACTIVE, pool.active as f64);
        this.add(&families::POOL_PEAK_ACTIVE, pool.peak_active as f64);
        this.add(&families::POOL_LIMIT, pool.maximum_size as f64);
        this.add(&families::POOL_QUEUED, pool.queued as f64);
        this.add(&families::POOL_QUEUE_LIMIT, pool.queue_size as f64);
        this.add(&families::POOL_EXECUTED, pool.total_executed as f64);
        this.add(&families::POOL_REJECTED, pool.total_rejected as f64);
        this
    }

    fn of_collapser(collapser: &CollapserSnapshot) -> Self {
        let (mut this, total) = (
            Self::new("collapser", &collapser.key, None),
            collapser.total,
        );
        this.add(&families::COLLAPSER_KEYS, total.keys_batched as f64);
        this.add(&families::COLLAPSER_BATCHES, total.batches as f64);
        this.add(&families::COLLAPSER_CACHE_HITS, total.cache_hits as f64);
        this.add(&families::COLLAPSER_REJECTED, total.rejected as f64);
        this.add(&families::COLLAPSER_PENDING, collapser.pending_keys as f64);
        this
    }
}

impl Series {
    pub(super) fn name(&self) -> String {
        [self.family.name, self.suffix].concat()
    }

    fn label(&mut self, name: &'static str, value: impl Into<Arc<str>>) -> &mut Self {
        self.labels.push((name, value.into()));
        self
    }
}
