//! A gradient rule that finds a semaphore's limit from latency.
//!
//! Past its capacity a backend queues, and latency grows in step with the calls in flight. So
//! `limit * baseline / latency` is its capacity, and the rule aims a little above that.
//!
//! The baseline is the latency with no queue. Under a lasting overload it cannot be seen, and a
//! slower backend looks like a smaller one. So the rule probes: it halves the limit until latency
//! stops falling with it. Only a probe can raise the baseline, which therefore cannot creep.

use std::{mem, ops::RangeInclusive};

use super::round::{Call, Measure, Rounds};

/// The latency to aim at, in baselines. Half of the limit is then safely below capacity.
const TARGET: f64 = 1.5;
/// Latencies within this factor of each other are taken to be the same.
const NOISE: f64 = 1.2;
/// A baseline that is this much higher than the last probe's, or a limit this much lower, is
/// checked again.
const DOUBT: f64 = 1.35;
/// Latency of this many baselines, twice in a row, means that the backend has changed.
const SURPRISE: f64 = 2.0;
/// Rounds until the next probe, after one that agreed with the last and after one that did not.
const LONG_REST: u32 = 40;
const SHORT_REST: u32 = 5;
/// Under a limit that is not reached, so few calls are not worth refusing any to probe.
const FEW_CALLS: usize = 10;

#[derive(Debug)]
pub(super) struct Gradient {
    bounds: RangeInclusive<usize>,
    /// With its fraction, so that small steps add up.
    limit: f64,
    rounds: Rounds,
    /// Infinite until a round has had a success.
    baseline: f64,
    last_probe: Finding,
    rounds_to_probe: u32,
    was_surprised: bool,
    probe: Option<Probe>,
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    /// The round before the latest halving.
    above: Measure,
    /// The latest round that halving proved to have had a queue.
    queueing: Option<Measure>,
    limit_before: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Finding {
    baseline: f64,
    limit: f64,
}

impl Gradient {
    /// Begins at `limit`, or as near as `bounds` allow.
    pub(super) fn new(limit: usize, bounds: RangeInclusive<usize>) -> Self {
        let mut rule = Self {
            bounds,
            limit: 0.0,
            rounds: Rounds::new(),
            baseline: f64::INFINITY,
            last_probe: Finding::default(),
            rounds_to_probe: 0,
            was_surprised: false,
            probe: None,
        };
        rule.set_limit(limit as f64);
        rule
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.round() as usize
    }

    fn is_at_maximum(&self) -> bool {
        self.limit() >= *self.bounds.end()
    }

    /// Keeps what it has learned.
    pub(super) fn set_bounds(&mut self, bounds: RangeInclusive<usize>) {
        self.bounds = bounds;
        self.set_limit(self.limit);
    }

    fn set_limit(&mut self, limit: f64) {
        let (min, max) = (*self.bounds.start() as f64, *self.bounds.end() as f64);
        self.limit = limit.max(min).min(max);
    }

    pub(super) fn record(&mut self, call: Call) {
        if let Some(measure) = self.rounds.record(call) {
            self.learn(measure);
        }
    }

    fn learn(&mut self, mut measure: Measure) {
        measure.peak = measure.peak.min(self.limit());
        match self.probe.take() {
            Some(probe) => self.continue_probe(probe, measure),
            None => self.follow(measure),
        }
    }

    fn follow(&mut self, measure: Measure) {
        let Measure { latency, peak, .. } = measure;
        if latency * NOISE < self.baseline && !measure.mostly_failed {
            self.baseline = latency;
        }
        self.rounds_to_probe = self.rounds_to_probe.saturating_sub(1);
        let is_reached = peak == self.limit();
        let is_surprised =
            latency >= self.baseline * SURPRISE || (measure.mostly_failed && !self.has_probed());
        let was_surprised = mem::replace(&mut self.was_surprised, is_surprised);

        if is_surprised {
            if was_surprised && (is_reached || self.hides_overload(measure)) {
                self.begin_probe(measure);
            }
        } else if is_reached {
            let aim = self.aim(measure);
            if latency < self.baseline * NOISE && !self.is_at_maximum() {
                // The baseline may hide a queue, so it is checked as soon as the rise ends.
                self.rounds_to_probe = 0;
                self.set_limit(aim.max(peak as f64 + 1.0));
            } else if self.rounds_to_probe == 0 || self.limit * DOUBT < self.last_probe.limit {
                // A limit that keeps sinking may be chasing a baseline that is too low.
                self.begin_probe(measure);
            } else {
                self.set_limit(self.limit.midpoint(aim));
            }
        }
    }

    /// Whether to probe although the limit is not reached. That refuses calls which would all have
    /// been admitted, so a backend that has never been overloaded, and still answers, is left alone.
    fn hides_overload(&self, measure: Measure) -> bool {
        measure.peak > FEW_CALLS && (self.has_probed() || measure.mostly_failed)
    }

    fn has_probed(&self) -> bool {
        self.last_probe.baseline > 0.0
    }

    /// The limit at which latency would be on target.
    fn aim(&self, measure: Measure) -> f64 {
        measure.peak as f64 * (self.baseline / measure.latency).min(1.0) * TARGET
    }

    fn begin_probe(&mut self, above: Measure) {
        self.halve(Probe {
            above,
            queueing: None,
            limit_before: self.limit,
        });
    }

    fn halve(&mut self, probe: Probe) {
        self.set_limit((probe.above.peak / 2) as f64);
        self.probe = Some(probe);
    }

    fn continue_probe(&mut self, mut probe: Probe, measure: Measure) {
        let (above, latency) = (mem::replace(&mut probe.above, measure), measure.latency);
        if latency.is_infinite() {
            return self.halve(probe);
        }
        // Halfway between falling in step with the limit and not at all.
        let has_fallen = above.latency / latency > (above.peak as f64 / self.limit).sqrt();
        let agrees = (1.0 / NOISE..DOUBT).contains(&(latency / self.last_probe.baseline));
        // Timeouts cut latency off, so under them it need not fall.
        if has_fallen || measure.mostly_failed {
            probe.queueing = Some(above);
            if !agrees && self.limit() > *self.bounds.start() {
                return self.halve(probe);
            }
        }

        (self.baseline, self.rounds_to_probe) = if agrees {
            (self.last_probe.baseline.midpoint(latency), LONG_REST)
        } else {
            (latency.min(above.latency), SHORT_REST)
        };
        self.set_limit(match probe.queueing {
            Some(queueing) => self.aim(queueing).max(self.limit),
            None => probe.limit_before,
        });
        self.was_surprised = false;
        self.last_probe = Finding {
            baseline: self.baseline,
            limit: self.limit,
        };
    }
}

#[cfg(test)]
mod tests;
