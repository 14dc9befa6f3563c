//! What is known of one replica, and how it compares with another.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicI64, AtomicU32, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{
    circuit_breaker::{CircuitBreaker, CircuitState},
    metrics::{COUNT_BUCKETS, Tally},
    semaphore::Permits,
    settings::{Address, Resolved, table},
    support::{Id, Nanos, Timestamp},
};

/// The weights of one attempt in the moving averages.
const LATENCY_WEIGHT: f32 = 1.0 / 8.0;
const FAILURE_WEIGHT: f32 = 1.0 / 16.0;
/// Latencies within this ratio, and shares of failures within this difference, are taken for chance.
const LATENCY_TOLERANCE: f32 = 2.0;
const FAILURE_TOLERANCE: f32 = 0.2;
/// Added to each latency, in seconds, so that differences too small to matter make no large ratio.
const NEGLIGIBLE_LATENCY: f32 = 0.001;
/// How much more a call costs on a replica that is at its limit.
const COST_WHEN_FULL: f32 = 4.0;
/// A replica that is left out gets a trial call after this many of its turns, and after this many
/// times its own latency within these bounds. So trials stay a small share of calls at any rate.
const TRIAL_SPACING: u32 = 10;
const SOONEST_TRIAL: Nanos = Nanos::from_millis(1000);
const LATEST_TRIAL: Nanos = Nanos::from_millis(60_000);

/// The counters of [`Replica::counts`].
pub(super) const ATTEMPTS: usize = 0;
pub(super) const FAILURES: usize = 1;
pub(super) const HEDGES: usize = 2;

pub(super) struct Replica {
    pub(super) id: Id,
    pub(super) address: Address,
    pub(super) breaker: CircuitBreaker,
    pub(super) permits: Arc<Permits>,
    /// Unlike the permits, this also counts attempts that went beyond the limit.
    pub(super) running: AtomicUsize,
    pub(super) counts: Tally<3, COUNT_BUCKETS>,
    /// In seconds, and zero until it is known. Only good answers can lower it, so failing quickly
    /// does not look like being quick.
    latency: Average,
    /// The share of attempts that got no good answer.
    failures: Average,
    /// How many turns in a row it has lost, and when it lost the first of them.
    lost_turns: AtomicU32,
    left_out_since: AtomicI64,
}

/// How an attempt went, for the picker.
#[derive(Clone, Copy)]
pub(super) enum Experience {
    Good,
    Bad,
    /// It was still running when it was dropped. `is_overdue` if that counts against the replica.
    Unanswered {
        is_overdue: bool,
    },
}

impl Replica {
    pub(super) fn new(key: &str, address: Address, settings: &Resolved) -> Self {
        let name = format!("{key}@{address}").into();
        let window: Duration = settings.get(&table::ROLLING_WINDOW);
        let replica = Self {
            id: Id::unique(),
            address,
            breaker: CircuitBreaker::new(name, settings, Weak::new()),
            permits: Arc::new(Permits::of_command()),
            running: AtomicUsize::new(0),
            counts: Tally::new(Timestamp::now(), window),
            latency: Average::default(),
            failures: Average::default(),
            lost_turns: AtomicU32::new(0),
            left_out_since: AtomicI64::new(Timestamp::NEVER.0),
        };
        replica.configure(settings);
        replica
    }

    pub(super) fn configure(&self, settings: &Resolved) {
        self.breaker.configure(settings);
        self.permits.configure(settings);
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.breaker.state() != CircuitState::Closed
    }

    #[inline]
    pub(super) fn standing(&self) -> Standing {
        let running = self.running.load(Relaxed);
        Standing {
            running,
            is_full: running >= self.permits.limit(),
            latency: self.latency.get(),
            failures: self.failures.get(),
        }
    }

    /// A trial is the only news of a replica that is left out, so it weighs more. A good one halves
    /// the share of failures, which eases the replica back in over a few trials.
    #[inline]
    pub(super) fn learn(&self, experience: Experience, took: Nanos, is_trial: bool) {
        let (took, latency) = (took.as_seconds() as f32, self.latency.get());
        let (is_timed, has_failed) = match experience {
            Experience::Good => (true, Some(false)),
            Experience::Bad => (false, Some(true)),
            Experience::Unanswered { is_overdue } => (took > latency, is_overdue.then_some(true)),
        };
        if is_timed {
            let is_all_we_know = is_trial || latency == 0.0;
            let weight = if is_all_we_know { 1.0 } else { LATENCY_WEIGHT };
            self.latency.add(took.max(1e-9), weight);
        }
        if let Some(has_failed) = has_failed {
            let weight = if is_trial { 0.5 } else { FAILURE_WEIGHT };
            self.failures.add(has_failed.into(), weight);
        }
    }

    #[inline]
    pub(super) fn keep_turn(&self) {
        if self.lost_turns.load(Relaxed) != 0 {
            self.lost_turns.store(0, Relaxed);
        }
    }

    /// Notes that another replica is better. Returns true if this one is to have a trial instead.
    pub(super) fn lose_turn(&self) -> bool {
        let lost = self.lost_turns.fetch_add(1, Relaxed);
        if lost == 1 {
            self.left_out_since.store(Timestamp::now().0, Relaxed);
        }
        if lost < TRIAL_SPACING {
            return false;
        }
        let spacing = Nanos::from_seconds(f64::from(self.latency.get()) * f64::from(TRIAL_SPACING));
        let since = Timestamp(self.left_out_since.load(Relaxed));
        Timestamp::now() - since >= spacing.clamp(SOONEST_TRIAL, LATEST_TRIAL)
            // Of the calls that find it due, only one goes on.
            && self.lost_turns.swap(0, Relaxed) >= TRIAL_SPACING
            && (!self.is_open() || self.breaker.would_admit())
    }
}

/// A replica's figures at one moment.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub(super) running: usize,
    pub(super) is_full: bool,
    pub(super) latency: f32,
    pub(super) failures: f32,
}

impl Standing {
    /// Each is judged only beside the other, so trouble that they share counts against neither.
    #[inline]
    pub(super) fn is_better_than(&self, other: &Self) -> bool {
        self.cost_beside(other) < other.cost_beside(self)
    }

    #[inline]
    fn cost_beside(&self, other: &Self) -> f32 {
        let fullness = if self.is_full { COST_WHEN_FULL } else { 1.0 };
        let load = (self.running + 1) as f32 * fullness;
        load * self.slowness_beside(other) * self.unreliability_beside(other)
    }

    /// How many times slower it is, or 1 if it is not clearly slower.
    #[inline]
    pub(super) fn slowness_beside(&self, other: &Self) -> f32 {
        let ratio = (self.latency + NEGLIGIBLE_LATENCY) / (other.latency + NEGLIGIBLE_LATENCY);
        let is_clear = other.latency > 0.0 && ratio > LATENCY_TOLERANCE;
        if is_clear { ratio } else { 1.0 }
    }

    /// It rises steeply, since a replica that fails at once has no load to count against it: 3 for
    /// a third more failures, 34 for half, and over 1,000 for all.
    #[inline]
    pub(super) fn unreliability_beside(&self, other: &Self) -> f32 {
        let excess = (self.failures - other.failures - FAILURE_TOLERANCE).max(0.0);
        1.0 + (8.0 * excess).powi(4)
    }
}

/// A moving average. Two threads may add at once, and one sample is then lost.
#[derive(Default)]
struct Average(AtomicU32);

impl Average {
    #[inline]
    fn get(&self) -> f32 {
        f32::from_bits(self.0.load(Relaxed))
    }

    #[inline]
    fn add(&self, sample: f32, weight: f32) {
        let before = self.get();
        let after = before + (sample - before) * weight;
        // A share that only shrinks would end among the subnormal numbers, which are slow.
        let after = if after < 1e-10 { 0.0 } else { after };
        if after != before {
            self.0.store(after.to_bits(), Relaxed);
        }
    }
}
