//! What is known of one replica, and how it compares with another.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicUsize, Ordering::Relaxed},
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
/// An attempt counts as at most this many times the average, so one long call makes no slow replica.
const LONGEST_SAMPLE: f32 = 4.0;
/// Figures within this ratio are taken for chance. Acting on chance would crowd some replicas while
/// others idle, which round robin never does.
const TOLERANCE: f32 = 2.0;
/// A further share of failures that is taken for chance.
const FAILURE_MARGIN: f32 = 0.2;
/// Added to each latency, in seconds, so that differences too small to matter make no large ratio.
const NEGLIGIBLE_LATENCY: f32 = 0.001;
/// How much more a call costs on a replica that is at its limit.
const COST_WHEN_FULL: f32 = 4.0;
/// A replica that is left out gets a trial call after this many of its turns, and after this many
/// times its own latency within these bounds. So trials stay a small share of calls at any rate.
const TRIAL_SPACING: u32 = 10;
const SOONEST_TRIAL: Nanos = Nanos::from_millis(1000);
const LATEST_TRIAL: Nanos = Nanos::from_millis(60_000);
/// The trial comes at once if the calls running on the replica that takes those turns have doubled,
/// and grown by this many more.
const PILE_UP: usize = 4;

/// The counters of [`Replica::counts`].
pub(super) const ATTEMPTS: usize = 0;
pub(super) const FAILURES: usize = 1;
pub(super) const HEDGES: usize = 2;

pub(super) struct Replica {
    pub(super) id: Id,
    pub(super) address: Address,
    pub(super) breaker: CircuitBreaker,
    pub(super) permits: Arc<Permits>,
    pub(super) counts: Tally<3, COUNT_BUCKETS>,
    /// An attempt's usual time in seconds, or zero until that is known. Only good answers can lower
    /// it, so failing quickly does not look like being quick.
    latency: Average,
    /// The share of attempts that got no good answer.
    failures: Average,
    /// How many turns in a row the replica has lost, when that began, and how many calls the
    /// winner was running then.
    lost_turns: AtomicU32,
    left_out_since: AtomicI64,
    winners_load: AtomicUsize,
    has_passed_trial: AtomicBool,
}

/// An attempt at a replica that is left out, to see whether it has recovered.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    /// Calls are piling up on the others.
    is_urgent: bool,
    /// The figures of the replica that would have had the call.
    winners_latency: f32,
    winners_failures: f32,
}

/// How an attempt went, for the picker.
#[derive(Clone, Copy)]
pub(super) enum Experience {
    Good,
    Bad,
    /// The attempt was dropped while it ran. `is_blamed` if that counts against the replica.
    Unanswered {
        is_blamed: bool,
    },
}

impl Replica {
    pub(super) fn new(key: &str, address: Address, settings: &Resolved) -> Self {
        let name = format!("{key}@{address}").into();
        let replica = Self {
            id: Id::unique(),
            address,
            breaker: CircuitBreaker::new(name, settings, Weak::new()),
            permits: Arc::new(Permits::of_command()),
            counts: Tally::new(Timestamp::now(), settings.get(&table::ROLLING_WINDOW)),
            latency: Average::default(),
            failures: Average::default(),
            lost_turns: AtomicU32::new(0),
            left_out_since: AtomicI64::new(Timestamp::NEVER.0),
            winners_load: AtomicUsize::new(0),
            has_passed_trial: AtomicBool::new(false),
        };
        replica.configure(settings);
        replica
    }

    pub(super) fn configure(&self, settings: &Resolved) {
        self.breaker.configure(settings);
        self.permits.configure(settings);
    }

    /// Whether its circuit is open, and it has not passed a trial since it last failed. An urgent
    /// trial may come while the breaker admits no probe.
    #[inline]
    pub(super) fn is_down(&self) -> bool {
        self.breaker.state() != CircuitState::Closed && !self.has_passed_trial.load(Relaxed)
    }

    /// Whether all of its last dozen attempts or so had good answers.
    pub(super) fn is_healthy(&self) -> bool {
        self.failures.get() < FAILURE_WEIGHT / 2.0
    }

    #[inline]
    pub(super) fn rating(&self) -> Rating {
        Rating {
            running: self.permits.in_use(),
            is_full: self.permits.is_cut_and_full(),
            latency: self.latency.get(),
            failures: self.failures.get(),
        }
    }

    #[inline]
    pub(super) fn learn(&self, experience: Experience, took: Nanos, trial: Option<Trial>) {
        let (took, latency) = ((took.as_seconds() as f32).max(1e-9), self.latency.get());
        let (is_timed, has_failed) = match experience {
            Experience::Good => (true, Some(false)),
            Experience::Bad => (false, Some(true)),
            Experience::Unanswered { is_blamed } => (took > latency, is_blamed.then_some(true)),
        };
        if let Some(trial) = trial {
            return self.learn_from_trial(trial, is_timed.then_some(took), has_failed);
        }
        if is_timed {
            let longest = LONGEST_SAMPLE * (latency + NEGLIGIBLE_LATENCY);
            match latency > 0.0 {
                true => self.latency.add(took.min(longest), LATENCY_WEIGHT),
                false => self.latency.set(took),
            }
        }
        if let Some(has_failed) = has_failed {
            self.failures.add(has_failed.into(), FAILURE_WEIGHT);
            if has_failed {
                self.has_passed_trial.store(false, Relaxed);
            }
        }
    }

    /// A trial is the only news of its replica, so it weighs much. A good one halves the share of
    /// failures, which eases the replica back in, and an urgent one lets it back at once. One lucky
    /// call can bring it level with the others, but not put it ahead.
    #[cold]
    fn learn_from_trial(&self, trial: Trial, took: Option<f32>, has_failed: Option<bool>) {
        let (latency, failures) = (self.latency.get(), self.failures.get());
        if let Some(took) = took {
            self.latency
                .set(took.max(latency.min(trial.winners_latency)));
        }
        let level = failures.min(trial.winners_failures);
        match has_failed {
            Some(true) => self.failures.add(1.0, 0.5),
            Some(false) if trial.is_urgent => self.failures.set(level),
            Some(false) => self.failures.set(level.max(failures / 2.0)),
            None => {}
        }
        let has_passed = has_failed == Some(false);
        self.has_passed_trial.store(has_passed, Relaxed);
    }

    #[inline]
    pub(super) fn keep_turn(&self) {
        if self.lost_turns.load(Relaxed) != 0 {
            self.lost_turns.store(0, Relaxed);
        }
    }

    /// Notes that `winner` is better. Gives the trial that this replica is to have instead, if one
    /// is due.
    pub(super) fn lose_turn(&self, winner: &Self) -> Option<Trial> {
        let lost = self.lost_turns.fetch_add(1, Relaxed);
        let load = winner.permits.in_use();
        // Healthy replicas often lose a single turn, and that must not cost a reading of the clock.
        if lost == 1 {
            self.left_out_since.store(Timestamp::now().0, Relaxed);
            self.winners_load.store(load, Relaxed);
        }
        let is_urgent = load >= 2 * self.winners_load.load(Relaxed) + PILE_UP;
        let is_due = lost > 1 && (is_urgent || (lost >= TRIAL_SPACING && self.has_rested()));
        // Of the calls that find it due, only one goes on.
        let is_ours = is_due && self.lost_turns.swap(0, Relaxed) > 1;
        let is_refused = || !is_urgent && self.is_down() && !self.breaker.would_admit();
        (is_ours && !is_refused()).then(|| Trial {
            is_urgent,
            winners_latency: winner.latency.get(),
            winners_failures: winner.failures.get(),
        })
    }

    fn has_rested(&self) -> bool {
        let spacing = Nanos::from_seconds(f64::from(self.latency.get()) * f64::from(TRIAL_SPACING));
        let since = Timestamp(self.left_out_since.load(Relaxed));
        Timestamp::now() - since >= spacing.clamp(SOONEST_TRIAL, LATEST_TRIAL)
    }
}

/// A replica's figures at one moment.
#[derive(Clone, Copy)]
pub(super) struct Rating {
    pub(super) running: usize,
    pub(super) is_full: bool,
    pub(super) latency: f32,
    pub(super) failures: f32,
}

impl Rating {
    /// Each replica is judged only beside the other, so shared trouble counts against neither.
    #[inline]
    pub(super) fn is_clearly_better_than(&self, other: &Self) -> bool {
        TOLERANCE * self.cost_beside(other) <= other.cost_beside(self)
    }

    #[inline]
    fn cost_beside(&self, other: &Self) -> f32 {
        let fullness = if self.is_full { COST_WHEN_FULL } else { 1.0 };
        let load = (self.running + 1) as f32 * fullness;
        load * self.slowness_beside(other) * self.unreliability_beside(other)
    }

    /// How many times slower this replica is, or 1 if it is not clearly slower.
    #[inline]
    pub(super) fn slowness_beside(&self, other: &Self) -> f32 {
        let ratio = (self.latency + NEGLIGIBLE_LATENCY) / (other.latency + NEGLIGIBLE_LATENCY);
        let is_clear = other.latency > 0.0 && ratio > TOLERANCE;
        if is_clear { ratio } else { 1.0 }
    }

    /// How many times more a call costs here because of failures. This rises steeply, since a replica
    /// that fails at once has no load to count against it. Beside one that never fails, it is
    /// 3 at 35% failures, 34 at half, and over 1,000 at all.
    #[inline]
    pub(super) fn unreliability_beside(&self, other: &Self) -> f32 {
        let excess = (self.failures - TOLERANCE * other.failures - FAILURE_MARGIN).max(0.0);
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
            self.set(after);
        }
    }

    #[inline]
    fn set(&self, value: f32) {
        self.0.store(value.to_bits(), Relaxed);
    }
}
