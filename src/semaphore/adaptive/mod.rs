//! How many permits a semaphore has: a fixed number, or what the adaptive rule has found.

mod change;
mod check;
mod estimates;
mod overload;
mod peak;
mod rule;
mod tally;
#[cfg(test)]
mod tests;

use std::{mem, time::SystemTime};

pub use change::{LimitCause, LimitChange};
use estimates::Round;
use rule::Rule;
pub(super) use tally::Load;
use tally::Tally;

use crate::support::{
    Nanos, Timestamp,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
        lock,
    },
};

/// The limits that the rule may choose from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    /// If there is none, the limit may be less than one call.
    pub(super) least: Option<usize>,
    pub(super) most: usize,
}

/// The atomics are written only under the lock, so that a call cannot undo a change of settings.
#[derive(Debug)]
pub(super) struct Limit {
    /// The limit rounded down. The rule's limit can have a fraction, which is a permit that rests
    /// between calls. Many clients can then share a dependency that has few workers.
    whole: AtomicUsize,
    rounded_up: AtomicUsize,
    /// The most that the rule may allow, or zero while there is no rule.
    maximum: AtomicUsize,
    successes: Tally,
    adaptive: Mutex<Option<Box<Adaptive>>>,
}

#[derive(Debug)]
struct Adaptive {
    rule: Rule,
    /// All of the round but its successes.
    round: Round,
    round_began: Timestamp,
    /// The command's timeout. A caller who allows less says nothing of what the others can bear.
    own_timeout: Nanos,
    fraction_rests_until: Timestamp,
    last_change: Option<LimitChange>,
}

/// What a call knows as it ends, or finds the semaphore full.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) now: Timestamp,
    pub(super) running: usize,
    pub(super) timeout: Nanos,
}

impl Limit {
    pub(super) fn fixed(limit: usize) -> Self {
        Self {
            whole: AtomicUsize::new(limit),
            rounded_up: AtomicUsize::new(limit),
            maximum: AtomicUsize::new(0),
            successes: Tally::default(),
            adaptive: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn whole(&self) -> usize {
        self.whole.load(Relaxed)
    }

    pub(super) fn get(&self) -> usize {
        self.rounded_up.load(Relaxed)
    }

    /// `None` while the limit is fixed.
    #[inline]
    pub(super) fn maximum(&self) -> Option<usize> {
        Some(self.maximum.load(Relaxed)).filter(|&maximum| maximum > 0)
    }

    pub(super) fn last_change(&self) -> Option<LimitChange> {
        lock(&self.adaptive).as_ref()?.last_change
    }

    pub(super) fn fix(&self, limit: usize) {
        let mut adaptive = lock(&self.adaptive);
        *adaptive = None;
        self.maximum.store(0, Relaxed);
        self.whole.store(limit, Relaxed);
        self.rounded_up.store(limit, Relaxed);
    }

    /// Begins at `start`, or else at the maximum, unless the limit adapts already.
    pub(super) fn adapt(
        &self,
        start: Option<usize>,
        Bounds { least, most }: Bounds,
        own_timeout: Nanos,
    ) {
        let bounds = least.map_or(Load::LEAST, |least| least as f64)..=most as f64;
        let mut adaptive = lock(&self.adaptive);
        let adaptive = adaptive.get_or_insert_with(|| {
            let now = Timestamp::now();
            let mut adaptive = Box::new(Adaptive {
                rule: Rule::new(start.map(|start| start as f64), bounds.clone()),
                round: Round::default(),
                round_began: now,
                own_timeout,
                fraction_rests_until: now,
                last_change: None,
            });
            self.successes.take(&mut Round::default());
            self.begin_round(&mut adaptive, now);
            adaptive
        });
        adaptive.rule.set_bounds(bounds);
        adaptive.own_timeout = own_timeout;
        adaptive.rule.estimates.timeout =
            (own_timeout > Nanos::ZERO).then(|| own_timeout.as_seconds());
        self.maximum.store(most, Relaxed);
        self.publish(adaptive.rule.limit());
    }

    /// Returns whether the round is over, and [`end_round`](Self::end_round) is due.
    #[inline]
    pub(super) fn record_success(&self, now: Timestamp, took: Nanos, load: Load) -> bool {
        self.successes.add(now, took, load)
    }

    #[cold]
    pub(super) fn end_round(&self, moment: Moment) {
        self.step(moment, |_| ());
    }

    pub(super) fn record_unanswered(&self, moment: Moment, had: Nanos) {
        self.step(moment, |Adaptive { rule, round, .. }| {
            // A caller who gave up sooner shows no queue.
            round.unanswered += f64::from(had.as_seconds() >= rule.estimates.slow_latency());
        });
    }

    pub(super) fn record_refusal(&self) {
        if let Some(adaptive) = &mut *lock(&self.adaptive) {
            adaptive.round.refused += 1.0;
        }
    }

    /// For a call that finds every whole permit taken. The limit may lift at this, and `take` is
    /// then asked again, or for the fraction's permit, with the limit to take it under.
    pub(super) fn record_full(
        &self,
        moment: Moment,
        take: impl Fn(usize) -> Option<usize>,
    ) -> Option<Load> {
        self.step(moment, |adaptive| adaptive.round.was_full = true);
        let mut adaptive = lock(&self.adaptive);
        if let Some(running) = take(self.whole()) {
            return Some(Load::of_calls(running));
        }
        let adaptive = adaptive.as_mut()?;
        let limit = adaptive.rule.limit();
        if moment.now < adaptive.fraction_rests_until {
            return None;
        }
        take(self.get())?;
        let interval = Nanos::from_seconds(adaptive.rule.fraction_interval());
        adaptive.fraction_rests_until = moment.now + interval.min(moment.timeout);
        Some(Load::of_limit(limit))
    }

    /// Runs `note`, and ends the round if it is over.
    fn step(&self, moment: Moment, note: impl FnOnce(&mut Adaptive)) {
        let mut adaptive = lock(&self.adaptive);
        let Some(adaptive) = &mut *adaptive else {
            return;
        };
        note(adaptive);
        if !self
            .successes
            .is_over(moment.now, adaptive.round.unanswered as u64)
        {
            return;
        }
        let mut round = Round {
            length: (moment.now - adaptive.round_began).as_seconds(),
            running: moment.running as f64,
            timeout: moment
                .timeout
                .max(adaptive.own_timeout)
                .finite()
                .map(Nanos::as_seconds),
            ..mem::take(&mut adaptive.round)
        };
        self.successes.take(&mut round);
        let (from, cause) = (self.get(), adaptive.rule.end_round(round));
        self.begin_round(adaptive, moment.now);
        let Some(cause) = cause else { return };
        self.publish(adaptive.rule.limit());
        if self.get() != from {
            adaptive.last_change = Some(LimitChange {
                from,
                to: self.get(),
                cause,
                at: SystemTime::now(),
            });
        }
    }

    fn begin_round(&self, adaptive: &mut Adaptive, now: Timestamp) {
        let patience = Nanos::from_seconds(adaptive.rule.estimates.patience());
        let answers = adaptive.rule.answers_needed() as u64;
        adaptive.round_began = now;
        (self.successes).begin(answers, now + patience / 20, now + patience / 2);
    }

    fn publish(&self, limit: f64) {
        self.whole.store(limit as usize, Relaxed);
        self.rounded_up.store(limit.ceil() as usize, Relaxed);
    }
}
