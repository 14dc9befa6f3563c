//! How many permits a semaphore has: a fixed number, or what the adaptive policy has found.
//!
//! [`gauge`] measures the dependency, [`rule`] cuts the limit, and [`waits`] says who is refused.

mod change;
mod gauge;
mod hogging;
mod racy;
mod rule;
mod waits;

use std::{sync::OnceLock, time::SystemTime};

pub use change::{LimitCause, LimitChange};
use gauge::Gauge;
pub(super) use gauge::RoundTrip;
use hogging::Hogging;
use racy::Racy;
use rule::{Cutter, Moment};

use crate::support::{
    Nanos, Timestamp,
    sync::{
        Mutex,
        atomic::{
            AtomicUsize,
            Ordering::{Acquire, Release},
        },
        lock,
    },
};

/// The limits that the policy may choose from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) least: usize,
    pub(super) most: usize,
}

#[derive(Debug)]
pub(super) struct Limit {
    /// Zero while the limit adapts.
    fixed: AtomicUsize,
    adaptive: OnceLock<Box<Adaptive>>,
}

impl Limit {
    pub(super) fn fixed(limit: usize) -> Self {
        Self {
            fixed: AtomicUsize::new(limit),
            adaptive: OnceLock::new(),
        }
    }

    #[inline]
    pub(super) fn adaptive(&self) -> Option<&Adaptive> {
        let adapts = self.fixed.load(Acquire) == 0;
        Some(self.adaptive.get().filter(|_| adapts)?)
    }

    /// How many calls may run with no wait.
    #[inline]
    pub(super) fn window(&self) -> usize {
        match self.fixed.load(Acquire) {
            0 => self.adaptive.get().map_or(0, |it| it.window()),
            fixed => fixed,
        }
    }

    /// How many calls may run before this call must wait. Fewer may if it `gives_way`, as
    /// sheddable and patient calls do.
    #[inline]
    pub(super) fn window_for(&self, gives_way: impl FnOnce() -> bool) -> usize {
        match self.adaptive().filter(|_| gives_way()) {
            Some(it) => it.bounded(it.gauge.window.get().min(it.gauge.quick_load.get())),
            None => self.window(),
        }
    }

    pub(super) fn fix(&self, limit: usize) {
        self.fixed.store(limit, Release);
    }

    /// Makes the limit adapt, from `start` unless it adapts already. `own_timeout` is the
    /// command's. If the command has none, each call's nearest timeout is used.
    pub(super) fn adapt(&self, start: Option<usize>, bounds: Bounds, own_timeout: Option<Nanos>) {
        let is_new = self.adaptive().is_none();
        let adaptive = self.adaptive.get_or_init(Box::default);
        let mut locked = lock(&adaptive.locked);
        adaptive.least.set(bounds.least as f64);
        adaptive.most.set(bounds.most as f64);
        (adaptive.own_timeout).set(own_timeout.map_or(0.0, Nanos::as_seconds));
        adaptive.note_timeout(own_timeout.unwrap_or(Nanos::FOREVER));
        if is_new {
            *locked = Decisions::default();
            locked.start = start;
            adaptive
                .cut
                .set(start.map_or(f64::INFINITY, |it| it as f64));
            start.inspect(|&start| adaptive.gauge.window.set(start as f64));
        }
        locked.shown = adaptive.shown(Timestamp::now(), 0, &locked);
        self.fixed.store(0, Release);
    }
}

#[derive(Debug)]
pub(super) struct Adaptive {
    gauge: Gauge,
    pub(super) hogging: Hogging,
    /// The limit that the rule has cut to, or infinity. It and its two bounds are written only
    /// under the lock.
    cut: Racy<f64>,
    least: Racy<f64>,
    most: Racy<f64>,
    /// The command's timeout in seconds, or zero if it has none.
    own_timeout: Racy<f64>,
    locked: Mutex<Decisions>,
}

#[derive(Debug, Default)]
struct Decisions {
    rule: Cutter,
    /// The initial limit that the user chose, until the rule takes it up.
    start: Option<usize>,
    /// The limit as users last saw it.
    shown: usize,
    last_change: Option<LimitChange>,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self {
            gauge: Gauge::new(),
            hogging: Hogging::default(),
            cut: Racy::new(f64::INFINITY),
            least: Racy::new(1.0),
            most: Racy::new(1.0),
            own_timeout: Racy::new(0.0),
            locked: Mutex::default(),
        }
    }
}

impl Adaptive {
    #[inline]
    fn window(&self) -> usize {
        self.bounded(self.gauge.window.get())
    }

    #[inline]
    fn bounded(&self, window: f64) -> usize {
        let window = window.min(self.cut.get());
        window.max(self.least.get()).min(self.most.get()) as usize
    }

    #[inline]
    pub(super) fn is_cut(&self) -> bool {
        self.cut.get().is_finite()
    }

    pub(super) fn maximum(&self) -> usize {
        self.most.get() as usize
    }

    /// The limit as users see it, and its last move.
    pub(super) fn status(&self, running: usize) -> (usize, Option<LimitChange>) {
        let (now, mut locked) = (Timestamp::now(), lock(&self.locked));
        self.announce(now, running, &mut locked, None);
        (locked.shown, locked.last_change)
    }

    /// The limit to show users. That is the window only while the window can cost a call more
    /// than a short wait, and otherwise the maximum.
    fn shown(&self, now: Timestamp, running: usize, locked: &Decisions) -> usize {
        let binds = self.is_cut() || running >= self.window();
        match locked.start.is_some() || (binds && self.has_evidence(now)) {
            true => self.window(),
            false => self.maximum(),
        }
    }

    /// Sets the timeout that the gauge measures by. The command's own comes first, since one
    /// caller's shorter timeout says nothing of how long the others can wait.
    #[inline]
    pub(super) fn note_timeout(&self, nearest: Nanos) {
        let timeout = match self.own_timeout.get() {
            0.0 => nearest.finite().map_or(f64::INFINITY, Nanos::as_seconds),
            own => own,
        };
        self.gauge.timeout.set(timeout);
    }

    pub(super) fn timeout(&self) -> Nanos {
        self.gauge.in_timeouts(1.0)
    }

    pub(super) fn has_evidence(&self, now: Timestamp) -> bool {
        self.gauge.has_evidence(now)
    }

    #[inline]
    pub(super) fn record_sent(&self, now: Timestamp) {
        self.gauge.last_progress.set(now);
    }

    #[inline]
    pub(super) fn record_success(&self, trip: &RoundTrip, running: impl FnOnce() -> usize) {
        let (gauge, is_cut) = (&self.gauge, self.is_cut());
        let mut is_quick_leader = false;
        if gauge.add_success(trip) {
            if !is_cut {
                gauge.follow_slowdown(trip);
            }
            is_quick_leader = gauge.add_leader(trip);
        }
        if is_cut || gauge.is_round_over(trip.ended) {
            self.step(trip.ended, running(), |rule, at| {
                if is_quick_leader && gauge.is_fresh(trip) {
                    rule.add_quick_leader(gauge, trip);
                }
                let round = gauge.take_round(at.now);
                round.map(|seen| rule.end_round(at, seen))
            });
        }
    }

    /// A call has timed out. It `may_yet_succeed` if its work has been left to finish.
    pub(super) fn record_timeout(&self, trip: &RoundTrip, running: usize, may_yet_succeed: bool) {
        self.step(trip.ended, running, |rule, at| {
            self.gauge.add_silence(trip);
            if may_yet_succeed {
                return None;
            }
            self.gauge.add_timeout(trip);
            rule.add_timeout(at)
        });
    }

    /// Work that was left to finish has succeeded.
    pub(super) fn record_late_success(&self, trip: &RoundTrip, running: usize) {
        self.gauge.note_late_success(trip.ended);
        self.record_success(trip, || running);
    }

    /// A call has found the window full.
    pub(super) fn record_full(&self, now: Timestamp, running: usize) {
        self.step(now, running, |rule, _| {
            rule.was_full = true;
            None
        });
    }

    /// Runs one step of the rule under the lock, and publishes the limit that results.
    #[cold]
    fn step(
        &self,
        now: Timestamp,
        running: usize,
        step: impl FnOnce(&mut Cutter, Moment) -> Option<LimitCause>,
    ) {
        let at = Moment {
            gauge: &self.gauge,
            now,
            running: running as f64,
        };
        let mut locked = lock(&self.locked);
        if let Some(start) = locked.start.take() {
            locked.rule.start_at(start as f64, now);
            self.gauge.note_queue(now);
        }
        locked.rule.lift_if_unused(at);
        let cause = step(&mut locked.rule, at);
        self.cut.set(locked.rule.limit());
        self.announce(now, running, &mut locked, cause);
    }

    /// Records a move of the limit that users see, with its cause.
    fn announce(
        &self,
        now: Timestamp,
        running: usize,
        locked: &mut Decisions,
        cause: Option<LimitCause>,
    ) {
        use LimitCause::{Lifted, Measuring, Queueing, Room, Slower, Timeouts};

        let (from, to) = (locked.shown, self.shown(now, running, locked));
        let cause = match cause {
            _ if to == from => return,
            _ if to == self.maximum() => Lifted,
            Some(Slower) if to > from => Slower,
            _ if to > from => Room,
            Some(cause @ (Measuring | Timeouts)) => cause,
            _ if self.gauge.hangs(now) => Timeouts,
            _ => Queueing,
        };
        locked.shown = to;
        locked.last_change = Some(LimitChange {
            from,
            to,
            cause,
            at: SystemTime::now(),
        });
    }
}
