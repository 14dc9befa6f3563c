//! The rule of the adaptive limit. It is handed one round of calls at a time, and reads no clock.
//!
//! It rests on one fact. Once a dependency is full, its latency is in proportion to the calls in
//! flight. So calls that took `latency` among `load` others would take `target` among
//! `load * target / latency`. All times here are in seconds.

use std::ops::RangeInclusive;

use super::LimitCause;

/// A round ends once it has this many answers, or has lasted half the timeout.
pub(super) const ANSWERS_PER_ROUND: u64 = 8;
/// The share of the timeout that a call may be expected to take before the limit steps in.
const TOLERATED: f64 = 2.0 / 3.0;
/// Stands in for the timeout of calls that have none, unless they usually take a twentieth of it.
const DEFAULT_PATIENCE: f64 = 1.0;

/// The calls that ended, or were refused, in one span of time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    pub(super) length: f64,
    pub(super) successes: f64,
    /// The sum of their latencies.
    pub(super) time: f64,
    /// The sum of the calls in flight as each of them began.
    pub(super) load: f64,
    /// Calls that timed out, or were given up after a long wait.
    pub(super) unanswered: f64,
    pub(super) refused: f64,
    pub(super) was_full: bool,
    /// The calls in flight at its end.
    pub(super) running: f64,
    pub(super) timeout: Option<f64>,
}

/// How long calls took, and among how many.
#[derive(Clone, Copy, Debug, Default)]
struct Pace {
    latency: f64,
    load: f64,
}

#[derive(Debug)]
pub(super) struct Rule {
    bounds: RangeInclusive<f64>,
    timeout: Option<f64>,
    /// The latency with no queue, and how many calls it was learned from.
    base: f64,
    base_calls: f64,
    /// Of the last few successes.
    pace: Pace,
    last_running: f64,
    /// In how many rounds in a row a queue has grown.
    rounds_of_growth: u32,
    /// `None` while the limit is lifted.
    overload: Option<Overload>,
}

#[derive(Clone, Copy, Debug)]
struct Overload {
    limit: f64,
    age: f64,
    /// The queue that there would be if no call had been refused.
    backlog: f64,
    /// It is no burst, so a long queue only makes callers wait.
    is_lasting: bool,
    /// The last round had no answer, so the next one may span an outage.
    was_silent: bool,
    /// The pace when the limit began to fall.
    before_fall: Option<Pace>,
}

impl Rule {
    /// With no `start`, the limit begins lifted.
    pub(super) fn new(start: Option<f64>, bounds: RangeInclusive<f64>) -> Self {
        Self {
            bounds,
            timeout: None,
            base: 0.0,
            base_calls: 0.0,
            pace: Pace::default(),
            last_running: 0.0,
            rounds_of_growth: 0,
            overload: start.map(|limit| Overload::new(limit, 0.0)),
        }
    }

    pub(super) fn set_bounds(&mut self, bounds: RangeInclusive<f64>) {
        self.bounds = bounds;
    }

    pub(super) fn limit(&self) -> f64 {
        let limit = self.overload.map_or(f64::MAX, |overload| overload.limit);
        limit.clamp(*self.bounds.start(), *self.bounds.end())
    }

    pub(super) fn latency(&self) -> f64 {
        self.pace.latency
    }

    /// The least and the most time that the next round should take.
    pub(super) fn round_length(&self) -> RangeInclusive<f64> {
        let most = self.patience() / 2.0;
        (most / 10.0)..=most
    }

    fn patience(&self) -> f64 {
        self.timeout
            .unwrap_or(DEFAULT_PATIENCE.max(20.0 * self.base))
    }

    /// A latency above this is no noise: calls are waiting for something.
    pub(super) fn slow_latency(&self) -> f64 {
        let (base, patience) = (self.base, self.patience());
        let excess = (base / 2.0).max(patience / 10.0);
        base + excess.min((patience - base) / 4.0)
    }

    /// The latency to allow in a burst, which will pass if it is given time.
    fn tolerated_latency(&self) -> f64 {
        let patience = self.patience();
        (TOLERATED * patience).max((self.base + patience) / 2.0)
    }

    /// The latency to allow in a lasting overload: just enough queue to keep the dependency busy.
    /// A small limit needs more, and gains by that on a larger one that shares the dependency.
    fn short_latency(&self, limit: f64) -> f64 {
        let latency = self.base * (1.4 + 1.0 / (1.0 + limit));
        latency.min(self.tolerated_latency())
    }

    /// Gives the reason, if the limit may have moved.
    pub(super) fn end_round(&mut self, round: Round) -> Option<LimitCause> {
        self.timeout = round.timeout.or(self.timeout);
        if round.successes > 0.0 {
            let weight = (round.successes / ANSWERS_PER_ROUND as f64).min(1.0);
            let weight = weight.max(round.successes / (self.base_calls + round.successes));
            self.pace.latency += (round.time / round.successes - self.pace.latency) * weight;
            self.pace.load += (round.load / round.successes - self.pace.load) * weight;
            self.learn_base(round);
        }
        match self.overload {
            None => self.look_for_overload(round),
            Some(overload) => self.follow(overload, round),
        }
    }

    /// The base follows latency down at any time, and up only slowly and only with no queue.
    fn learn_base(&mut self, round: Round) {
        let latency = round.time / round.successes;
        let is_young = self.base_calls < 4.0 * ANSWERS_PER_ROUND as f64;
        let is_calm = self.overload.is_none() && latency < 2.0 * self.base;
        if self.base_calls == 0.0 || self.pace.latency < self.base || is_calm {
            self.base_calls += round.successes;
            let weight = match is_young {
                true => round.successes / self.base_calls,
                false => (round.length / self.patience() / 4.0).min(round.successes / 32.0),
            };
            self.base += (latency - self.base) * weight.min(1.0);
        }
    }

    fn is_timing_out(&self, round: Round) -> bool {
        self.pace.latency > self.slow_latency() && round.unanswered * 3.0 > round.successes
    }

    fn look_for_overload(&mut self, round: Round) -> Option<LimitCause> {
        let Pace { latency, load } = self.pace;
        let is_growing = latency > self.slow_latency() && round.running > self.last_running;
        self.rounds_of_growth = if is_growing {
            self.rounds_of_growth + 1
        } else {
            0
        };
        self.last_running = round.running;

        let limit = load * self.tolerated_latency() / latency;
        let cause = if self.rounds_of_growth >= 2 && round.running > limit {
            LimitCause::Queueing
        } else if self.is_timing_out(round) {
            LimitCause::Timeouts
        } else {
            return None;
        };
        self.rounds_of_growth = 0;
        self.overload = Some(Overload::new(limit, round.running));
        Some(cause)
    }

    fn follow(&mut self, mut overload: Overload, round: Round) -> Option<LimitCause> {
        let (Pace { latency, load }, limit) = (self.pace, self.limit());
        let is_silent = round.successes == 0.0 && (round.unanswered > 0.0 || overload.was_silent);
        let capacity = limit / latency;
        let most_backlog = (capacity * self.tolerated_latency()).max(16.0);
        overload.age += round.length;
        overload.backlog += round.successes + round.unanswered + round.refused;
        if !is_silent && !overload.was_silent && latency > 0.0 {
            overload.backlog -= capacity * round.length;
        }
        if overload.backlog < 0.0 {
            self.overload = None;
            return Some(LimitCause::Lifted);
        }
        overload.is_lasting |= overload.backlog >= most_backlog
            && overload.age >= self.patience()
            && (latency > self.tolerated_latency() * TOLERATED || self.is_timing_out(round));
        overload.backlog = overload.backlog.min(most_backlog);
        overload.was_silent = is_silent;

        let target = match overload.is_lasting {
            true => self.short_latency(limit),
            false => self.tolerated_latency(),
        };
        let trust = |calls: f64| calls / (calls + ANSWERS_PER_ROUND as f64);
        let mut cause = None;
        if self.is_timing_out(round) && round.was_full {
            overload.limit = limit * 0.5_f64.powf(trust(round.unanswered).max(0.5));
            overload.limit = overload.limit.max(load / 4.0).min(limit);
            overload.before_fall = None;
            cause = Some(LimitCause::Timeouts);
        } else if round.successes > 0.0 {
            let wanted = load * (target / latency).clamp(0.5, 2.0);
            let next = limit * (wanted / limit).powf(trust(round.successes));
            if latency <= target {
                overload.before_fall = None;
                if next > limit && round.was_full {
                    (overload.limit, cause) = (next, Some(LimitCause::Room));
                }
            } else {
                let before = overload.before_fall.get_or_insert(self.pace);
                if latency < 0.8 * before.latency || load > before.load {
                    *before = self.pace;
                }
                if load < 0.4 * before.load {
                    self.base = latency.min(before.latency);
                    (overload.limit, cause) = (before.load, Some(LimitCause::Slower));
                    overload.before_fall = None;
                } else if next < limit {
                    (overload.limit, cause) = (next, Some(LimitCause::Queueing));
                }
            }
        }
        self.overload = Some(overload);
        cause
    }
}

impl Overload {
    fn new(limit: f64, backlog: f64) -> Self {
        Self {
            limit,
            age: 0.0,
            backlog,
            is_lasting: false,
            was_silent: false,
            before_fall: None,
        }
    }
}
