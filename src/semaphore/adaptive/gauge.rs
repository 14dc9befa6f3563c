//! What each call tells of the dependency, and the window that follows from it. Nothing here locks.
//!
//! Latency is judged by *leaders*: successes that no later call has overtaken. A queue delays even
//! the quickest calls, whereas calls that are slow for reasons of their own get overtaken.
//!
//! Lengths of time are in seconds. A *load* is a number of calls in flight.

use super::racy::Racy;
use crate::support::{Nanos, Timestamp};

/// The window before any call has succeeded. Even a small dependency survives this many calls.
const FIRST_WINDOW: f64 = 20.0;
/// A quick leader allows this many times its own load, so the window grows as fast as answers come.
const GROWTH: f64 = 1.7;
/// The window allows this many calls more, for light traffic that bunches by chance.
const SPARE_CALLS: f64 = 3.0;
/// The window also allows as many calls as are answered in this share of a timeout, since even a
/// queue of that length ends in time.
const SAFE_QUEUE: f64 = 0.6;

/// Leaders may take this share longer than the base. That short queue keeps the dependency busy.
const TOLERANCE: f64 = 0.6;
/// Leaders may instead wait for this many answers, if that is longer. A dependency with few workers
/// needs such a queue to stay busy.
const TOLERATED_ANSWERS: f64 = 3.0;
/// The tolerance is at most this share of the time between the base and the timeout.
const TOLERATED_SLACK: f64 = 0.2;
/// The tolerance is at least this share of the base, since less is mere noise.
const LEAST_TOLERANCE: f64 = 0.1;

/// A slow leader shows a queue only if it began among this many times the base's load.
const CROWDED: f64 = 2.0;
/// For how many timeouts a sign of a queue or a hang counts as evidence.
const EVIDENCE_LASTS: f64 = 2.0;

/// The latency is an average of so few successes because it must keep up with a growing queue.
const LATENCY_SPAN: f64 = 4.0;
/// The time between successes is far noisier, so it is an average of this many.
const GAP_SPAN: f64 = 16.0;
/// The share of calls that time out is an average over this many calls.
const TIMEOUTS_SPAN: f64 = 6.0;

/// A round is over when it has this many leaders and has lasted this share of a timeout. The first
/// pair keeps locks rare under heavy traffic, and the second keeps light traffic from waiting long.
const ROUNDS: [(f64, f64); 2] = [(10.0, 0.05), (4.0, 0.25)];

/// Stands in for the timeout of calls that have none: a second, or this many times the base.
const BASES_IN_A_TIMEOUT: f64 = 10.0;

/// A call that has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RoundTrip {
    pub(crate) began: Timestamp,
    pub(crate) ended: Timestamp,
    /// How long the dependency had the call.
    pub(crate) took: Nanos,
    /// The load as the call began, counting the call itself.
    pub(crate) load: usize,
}

impl RoundTrip {
    /// Calls that begin at the same instant are ordered by their loads.
    fn order(&self) -> Timestamp {
        self.began + Nanos(self.load as i64)
    }
}

/// A load, and the latency that leaders had with it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub(super) load: f64,
    pub(super) latency: f64,
}

/// Make it with [`Gauge::new`], which sets the fields that do not begin at zero.
#[derive(Debug, Default)]
pub(super) struct Gauge {
    /// The calls' timeout, or infinity if they have none.
    pub(super) timeout: Racy<f64>,
    /// How many calls may run, unless a cut allows fewer.
    pub(super) window: Racy<f64>,
    /// The load at which leaders would still be quick. It is the window of sheddable and patient
    /// calls, which must not make a queue for others to wait in.
    pub(super) quick_load: Racy<f64>,

    /// The *base* is the latency with no queue. It is infinite until a round has measured it.
    base_latency: Racy<f64>,
    base_load: Racy<f64>,

    /// Averages over all successes: their latency, and the time between them.
    pub(super) latency: Racy<f64>,
    gap: Racy<f64>,
    successes: Racy<f64>,
    last_success: Racy<Timestamp>,
    /// The share of the calls since the last cut that timed out.
    pub(super) timeouts: Racy<f64>,

    /// The [`RoundTrip::order`] of the last leader.
    front: Racy<Timestamp>,
    /// The latency of the last leader.
    pub(super) last_leader: Racy<f64>,
    /// How many calls have timed out since the last success or cut, with none overtaking them.
    pub(super) timeouts_in_a_row: Racy<f64>,
    /// When a call was last sent, or a leader answered.
    pub(super) last_progress: Racy<Timestamp>,
    /// Until when the last sign of a queue counts as evidence.
    queues_until: Racy<Timestamp>,
    /// Until when the last sign of a hang counts as evidence.
    hangs_until: Racy<Timestamp>,
    /// While work succeeds after its timeout, a timeout is no sign of a hang.
    answers_late_until: Racy<Timestamp>,

    /// When the last cut was made. Calls from before it say nothing of its effect.
    cut_at: Racy<Timestamp>,
    round: Leaders,
}

/// Averages over the leaders of one *round*. The rule decides at the end of each round.
#[derive(Debug, Default)]
struct Leaders {
    began: Racy<Timestamp>,
    leaders: Racy<f64>,
    latency: Racy<f64>,
    load: Racy<f64>,
}

impl Gauge {
    pub(super) fn new() -> Self {
        Self {
            timeout: Racy::new(f64::INFINITY),
            window: Racy::new(FIRST_WINDOW),
            quick_load: Racy::new(FIRST_WINDOW),
            base_latency: Racy::new(f64::INFINITY),
            ..Self::default()
        }
    }

    #[inline]
    pub(super) fn timeout(&self) -> f64 {
        match self.timeout.get() {
            f64::INFINITY => {
                (self.base()).map_or(1.0, |it| (BASES_IN_A_TIMEOUT * it.latency).max(1.0))
            }
            timeout => timeout,
        }
    }

    pub(super) fn in_timeouts(&self, count: f64) -> Nanos {
        Nanos::from_seconds(count * self.timeout())
    }

    #[inline]
    pub(super) fn base(&self) -> Option<Point> {
        let (load, latency) = (self.base_load.get(), self.base_latency.get());
        latency.is_finite().then_some(Point { load, latency })
    }

    pub(super) fn set_base(&self, base: Point) {
        self.base_load.set(base.load);
        self.base_latency.set(base.latency);
    }

    /// The most that leaders may take with this many tolerances above the base. With one, they are
    /// *quick*.
    #[inline]
    pub(super) fn base_plus(&self, tolerances: f64) -> f64 {
        let base = self.base_latency.get();
        let tolerance = (TOLERANCE * base)
            .max(TOLERATED_ANSWERS * self.gap.get())
            .min(TOLERATED_SLACK * (self.timeout() - base))
            .max(LEAST_TOLERANCE * base);
        base + tolerances * tolerance
    }

    /// Whether anything has lately shown that the dependency queues or hangs.
    pub(super) fn has_evidence(&self, now: Timestamp) -> bool {
        now < self.queues_until.get() || self.hangs(now)
    }

    pub(super) fn hangs(&self, now: Timestamp) -> bool {
        (self.answers_late_until.get()..self.hangs_until.get()).contains(&now)
    }

    pub(super) fn note_late_success(&self, now: Timestamp) {
        self.answers_late_until
            .set(now + self.in_timeouts(EVIDENCE_LASTS));
    }

    pub(super) fn note_queue(&self, now: Timestamp) {
        self.queues_until
            .set(now + self.in_timeouts(EVIDENCE_LASTS));
    }

    /// Whether the call began after the last cut.
    #[inline]
    pub(super) fn is_fresh(&self, trip: &RoundTrip) -> bool {
        trip.began > self.cut_at.get()
    }

    /// Whether no later call has overtaken this one.
    #[inline]
    fn is_in_front(&self, trip: &RoundTrip) -> bool {
        trip.order() >= self.front.get()
    }

    /// Returns whether the call is a leader.
    #[inline]
    pub(super) fn add_success(&self, trip: &RoundTrip) -> bool {
        // A gap of a timeout is as good as any longer one, and is sooner forgotten.
        let gap = (trip.ended - self.last_success.get()).as_seconds();
        let count = (self.successes.get() + 1.0).min(GAP_SPAN);
        self.successes.set(count);
        self.last_success.set(trip.ended);
        self.gap.average_in(gap.clamp(0.0, self.timeout()), count);
        (self.latency).average_in(trip.took.as_seconds(), count.min(LATENCY_SPAN));
        if self.is_fresh(trip) {
            // Far below this, the average would reach numbers that processors are slow at.
            let share = self.timeouts.get() * (1.0 - 1.0 / TIMEOUTS_SPAN);
            self.timeouts.set(if share > 1e-9 { share } else { 0.0 });
        }
        self.hangs_until.set(Timestamp::LONG_AGO);
        self.timeouts_in_a_row.set(0.0);
        self.is_in_front(trip)
    }

    /// A call is still unanswered at its timeout.
    pub(super) fn add_silence(&self, trip: &RoundTrip) {
        if self.is_in_front(trip) {
            (self.hangs_until).set(trip.ended + self.in_timeouts(EVIDENCE_LASTS));
        }
    }

    /// A call has been given up for good.
    pub(super) fn add_timeout(&self, trip: &RoundTrip) {
        if self.is_fresh(trip) {
            self.timeouts.average_in(1.0, TIMEOUTS_SPAN);
            self.timeouts_in_a_row
                .add(f64::from(self.is_in_front(trip)));
        }
    }

    /// A queue can raise latency at most in step with the load. If a leader is slower than that,
    /// the dependency itself has become slower, and no cut is needed to find that out.
    #[inline]
    pub(super) fn follow_slowdown(&self, leader: &RoundTrip) {
        let explained = (leader.load as f64 / (self.base_load.get() + 1.0)).max(1.0);
        let took = leader.took.as_seconds();
        if took > explained * self.base_plus(1.0) {
            self.base_latency.set(took / explained);
            self.round.leaders.set(0.0);
        }
    }

    /// Returns whether the leader was quick.
    #[inline]
    pub(super) fn add_leader(&self, leader: &RoundTrip) -> bool {
        let (took, load) = (leader.took.as_seconds(), leader.load as f64);
        self.front.set(leader.order());
        self.last_leader.set(took);
        self.last_progress.set(leader.ended);
        if self.is_fresh(leader) {
            self.round.add(leader.ended, took, load);
        }
        let is_quick = took <= self.base_plus(1.0);
        if is_quick {
            let answers = self.timeout() / self.gap.get();
            (self.window).set(GROWTH * load + SPARE_CALLS + SAFE_QUEUE * answers);
            let room = (self.base_plus(1.0) / took).min(GROWTH);
            self.quick_load.set(room * load + SPARE_CALLS);
        } else if load > CROWDED * self.base_load.get() + 1.0 {
            self.note_queue(leader.ended);
        }
        is_quick
    }

    #[inline]
    pub(super) fn is_round_over(&self, now: Timestamp) -> bool {
        let (leaders, lasted) = (self.round.leaders.get(), now - self.round.began.get());
        let has_lasted = |share: f64| lasted.as_seconds() >= share * self.timeout();
        (ROUNDS.iter()).any(|&(fewest, share)| leaders >= fewest && has_lasted(share))
    }

    /// Takes the round's averages and begins the next round, if this one is over.
    pub(super) fn take_round(&self, now: Timestamp) -> Option<Point> {
        self.is_round_over(now).then(|| {
            self.round.leaders.set(0.0);
            Point {
                load: self.round.load.get(),
                latency: self.round.latency.get(),
            }
        })
    }

    /// From now on, only calls that begin under the new limit are measured.
    pub(super) fn note_cut(&self, now: Timestamp) {
        self.cut_at.set(now);
        self.timeouts.set(0.0);
        self.timeouts_in_a_row.set(0.0);
        self.round.leaders.set(0.0);
        self.note_queue(now);
    }
}

impl Leaders {
    #[inline]
    fn add(&self, now: Timestamp, latency: f64, load: f64) {
        let leaders = self.leaders.get() + 1.0;
        if leaders == 1.0 {
            self.began.set(now);
        }
        self.leaders.set(leaders);
        self.latency.average_in(latency, leaders);
        self.load.average_in(load, leaders);
    }
}
