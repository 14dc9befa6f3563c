//! When the limit is cut below the gauge's window, and how it comes back.
//!
//! Every cut is a test. What leaders then take becomes the base, whatever was believed before, so a
//! wrong base cannot keep itself alive. From there the limit grows for as long as they stay quick.

use super::{
    LimitCause,
    gauge::{Gauge, Point, RoundTrip},
};
use crate::support::{Nanos, Timestamp};

/// A round is *slow* from this many tolerances above the base. Between one and this, the limit rests.
const SLOW: f64 = 1.8;
/// A queue that needs a cut keeps growing, so the first cut waits until latency has risen by this
/// factor since the first slow round. A dependency that has only become slower levels off.
const STILL_RISING: f64 = 1.3;

/// Timeouts can leave too few leaders to make a round. A first-come queue then shows as this many
/// timeouts in a row.
const TIMEOUTS_IN_A_ROW: f64 = 5.0;
/// Overloaded processors still let cheap calls through, so they show as this share timing out.
const MOST_TIME_OUT: f64 = 0.8;
/// Timeouts show a queue, and not a hang, only if the last answers took this share of the timeout.
const NEARLY_LATE: f64 = 0.33;

/// A hang may also be a queue that our own calls keep full. So the window falls to half the load each
/// time that this many loads have timed out in a row. The first quick leader restores it.
const LOADS_TO_HALVE: f64 = 2.0;
/// Halving stops at this window, which leaves room for all of a breaker's probes.
const HANGING_CALLS: f64 = 8.0;

/// A cut leaves at most this share of the load, so that its effect stands out from noise.
const SHALLOWEST_CUT: f64 = 0.5;
/// A cut also leaves at most this many times the base's load, at which there was no queue.
const BASE_LOADS: f64 = 1.4;
/// A cut leaves no fewer calls than this, or one slow call would stop all others.
const FEWEST_CALLS: f64 = 2.0;
/// A test of slow calls is long, and the calls that wait meanwhile are lost. So a cut leaves at
/// least the load, times this, times the share of the timeout that leaders take (up to a half).
const SPARED: f64 = 0.5;
/// While a cut is being measured, each quick leader adds this to the limit, so a deep cut is brief.
const GAIN_PER_LEADER: f64 = 0.6;
/// A cut is undone if latency stays above this share of what it was.
const NO_QUICKER: f64 = 0.75;

/// The most that one round may multiply the limit by.
const FASTEST_GROWTH: f64 = 2.5;
/// Timeouts can cut far too deep, and slow calls would take minutes to grow back by their narrow
/// tolerance. So after such a cut, a round within this many tolerances of the base doubles the
/// limit.
const NO_QUEUE: f64 = 0.3;
/// That doubling falls short by this many calls. Many clients that each went from two calls to
/// three would bury their backend.
const CAUTION: f64 = 1.2;
/// A lasting overload hides the base, so it is tested again after as long as the overload had lasted
/// at the last test. These are the fewest and the most timeouts between tests.
const RETESTS: (f64, f64) = (6.0, 30.0);
/// If a retest finds less than this share of the base, the old base included a queue and the new
/// one may too. So another test follows at once.
const FAR_QUICKER: f64 = 0.7;

/// Decides when to cut the limit, and when to raise or lift a cut.
#[derive(Debug, Default)]
pub(super) struct Cutter {
    cut: Option<Cut>,
    /// The latency of the first slow round since the last quick one.
    first_slow: Option<f64>,
    /// Since when every round has found the window full, with no cut. A patient batch does that.
    full_since: Option<Timestamp>,
    /// A call has found the limit full in this round.
    pub(super) was_full: bool,
}

#[derive(Clone, Copy, Debug)]
struct Cut {
    limit: f64,
    /// The load and latency before the cut. `None` once a round has measured the cut's effect.
    before: Option<Point>,
    cause: LimitCause,
    /// When the first cut of this overload was made, and the last.
    first_made: Timestamp,
    last_made: Timestamp,
}

/// What is known as a call ends or has to wait.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub(super) gauge: &'a Gauge,
    pub(super) now: Timestamp,
    pub(super) running: f64,
}

impl Cutter {
    /// The limit that the cut allows, or infinity while there is no cut.
    pub(super) fn limit(&self) -> f64 {
        self.cut.map_or(f64::INFINITY, |cut| cut.limit)
    }

    /// Begins at a limit that the user has chosen, as if it had been cut to that.
    pub(super) fn start_at(&mut self, limit: f64, now: Timestamp) {
        self.cut = Some(Cut {
            limit,
            before: None,
            cause: LimitCause::Queueing,
            first_made: now,
            last_made: now,
        });
    }

    /// A cut lasts only for as long as calls keep filling it.
    pub(super) fn lift_if_unused(&mut self, at: Moment) {
        if !at.gauge.has_evidence(at.now) {
            self.cut = None;
        } else if at.running + 1.0 > self.limit() {
            at.gauge.note_queue(at.now);
        }
    }

    pub(super) fn add_quick_leader(&mut self, gauge: &Gauge, leader: &RoundTrip) {
        let Some(cut) = self.cut.as_mut().filter(|cut| cut.before.is_some()) else {
            return;
        };
        // Timeouts go on cutting for as long as a hang lasts, far below what is known to be safe.
        let base = gauge.base().filter(|_| cut.cause == LimitCause::Timeouts);
        let safe = base.map_or(0.0, |base| base.load).max(leader.load as f64);
        cut.limit = cut.limit.max(safe) + GAIN_PER_LEADER;
    }

    pub(super) fn add_timeout(&mut self, at: Moment) -> Option<LimitCause> {
        let (gauge, load, latency) = (at.gauge, at.running, at.gauge.timeout());
        let is_late = |took: f64| took > NEARLY_LATE * latency;
        let is_buried = (gauge.timeouts_in_a_row.get() >= TIMEOUTS_IN_A_ROW
            && is_late(gauge.last_leader.get()))
            || (gauge.timeouts.get() > MOST_TIME_OUT && is_late(gauge.latency.get()));
        if load > HANGING_CALLS && gauge.timeouts_in_a_row.get() >= LOADS_TO_HALVE * load {
            let half = (load / 2.0).max(HANGING_CALLS);
            gauge.window.set(gauge.window.get().min(half));
            gauge.timeouts_in_a_row.set(0.0);
        }
        is_buried.then(|| self.make_cut(at, Point { load, latency }, LimitCause::Timeouts))
    }

    pub(super) fn end_round(&mut self, at: Moment, seen: Point) -> LimitCause {
        let was_full = std::mem::take(&mut self.was_full);
        let base = at.gauge.base().unwrap_or(seen);
        let was_misled = seen.latency < FAR_QUICKER * base.latency
            && self
                .cut
                .is_some_and(|it| it.before.is_some() && it.cause == LimitCause::Measuring);
        let is_undone = self.learn_base(at.gauge, seen);
        let quick = at.gauge.base_plus(1.0);

        self.full_since =
            (was_full && self.cut.is_none()).then(|| self.full_since.unwrap_or(at.now));
        if was_full && (was_misled || self.is_due_for_test(at)) {
            return self.make_cut(at, seen, LimitCause::Measuring);
        }
        if seen.latency > at.gauge.base_plus(SLOW) {
            let first = *self.first_slow.get_or_insert(seen.latency);
            if self.cut.is_some() || seen.latency > STILL_RISING * first {
                return self.make_cut(at, seen, LimitCause::Queueing);
            }
        } else if seen.latency <= quick {
            self.first_slow = None;
            if let Some(Cut { limit, cause, .. }) = &mut self.cut {
                let mut room = (quick / seen.latency).min(FASTEST_GROWTH);
                if *cause == LimitCause::Timeouts && seen.latency < at.gauge.base_plus(NO_QUEUE) {
                    room = room.max(2.0 - CAUTION / seen.load);
                }
                // The round's calls may have begun under a lower limit than this.
                let proven = if was_full {
                    seen.load + limit.fract()
                } else {
                    *limit
                };
                *limit = limit.max(proven * room).min(at.gauge.window.get());
            }
        }
        if is_undone {
            LimitCause::Slower
        } else {
            LimitCause::Room
        }
    }

    /// Updates the base from a round. Returns whether a cut was undone for making calls no quicker.
    fn learn_base(&mut self, gauge: &Gauge, seen: Point) -> bool {
        if let Some(cut) = &mut self.cut
            && let Some(before) = cut.before.take()
        {
            gauge.set_base(seen);
            let is_useless = seen.latency > NO_QUICKER * before.latency;
            if is_useless {
                cut.limit = cut.limit.max(before.load);
                gauge.window.set(gauge.window.get().max(cut.limit));
            }
            return is_useless;
        }
        // With no cut to test it, the base may only fall. Otherwise it would follow a growing queue.
        let base = gauge.base().unwrap_or(seen);
        if seen.latency <= base.latency {
            gauge.set_base(base.toward(seen));
        }
        false
    }

    fn is_due_for_test(&self, at: Moment) -> bool {
        let [fewest, most] = [RETESTS.0, RETESTS.1].map(|it| at.gauge.in_timeouts(it));
        let has_stayed_full = self.full_since.is_some_and(|since| at.now - since > fewest);
        self.cut.map_or(has_stayed_full, |cut| {
            let lasted: Nanos = cut.last_made - cut.first_made;
            at.now - cut.last_made > (lasted + fewest).min(most)
        })
    }

    fn make_cut(&mut self, at: Moment, seen: Point, cause: LimitCause) -> LimitCause {
        let slowness = at.gauge.last_leader.get() / at.gauge.timeout();
        let base_load = at.gauge.base().map_or(0.0, |base| base.load);
        // A test of the base must go below the load that it was measured at.
        let base_loads = if cause == LimitCause::Measuring {
            SHALLOWEST_CUT
        } else {
            BASE_LOADS
        };
        let limit = (SHALLOWEST_CUT * seen.load.min(self.limit()))
            .min(base_loads * base_load)
            .max(FEWEST_CALLS)
            .max(seen.load * SPARED * slowness.min(0.5));
        let load = seen.load.max(at.running);
        self.cut = Some(Cut {
            limit,
            before: Some(Point { load, ..seen }),
            cause,
            first_made: self.cut.map_or(at.now, |cut| cut.first_made),
            last_made: at.now,
        });
        (self.first_slow, self.was_full) = (None, false);
        at.gauge.note_cut(at.now);
        cause
    }
}

impl Point {
    /// Moves only part of the way to `other`, since the quickest of many rounds is quick by chance.
    fn toward(self, other: Self) -> Self {
        const SHARE: f64 = 0.4;
        Self {
            load: self.load + SHARE * (other.load - self.load),
            latency: self.latency + SHARE * (other.latency - self.latency),
        }
    }
}
