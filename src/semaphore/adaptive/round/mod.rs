//! Measures latency at one limit, for as long as it takes to see through the noise.

use crate::support::{Nanos, Timestamp};

/// A round is at least this long, so that one short stall does not fill it.
const MIN_LENGTH: Nanos = Nanos::from_millis(100);
const MIN_CALLS: f64 = 16.0;
/// Calls for each unit of relative variance, which puts the mean's standard error at 7%.
const CALLS_PER_VARIANCE: f64 = 200.0;
/// However noisy the calls, a round ends after this many for each permit in use.
const MAX_CALLS_PER_PERMIT: f64 = 64.0;
/// One odd round must not make all the next ones long.
const MAX_VARIANCE: f64 = 5.0;
/// A failure that takes less than this share of a success's time never met the queue.
const FAST_FAILURE: f64 = 0.25;
/// A call that is cut short within this many successes' time shows no queue either.
const IMPATIENCE: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::semaphore) enum Ending {
    Success,
    Failure,
    /// Its caller left, or had allowed too little time to blame the backend.
    CutShort,
}

/// One call that has ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub(super) started: Timestamp,
    pub(super) ended: Timestamp,
    pub(super) ending: Ending,
    /// How many calls were running as it ended, itself included.
    pub(super) running: usize,
}

/// What a round found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Measure {
    /// The time of all calls over the number of successes, so that timeouts raise it. It is
    /// infinite if none succeeded.
    pub(super) latency: f64,
    /// The most calls that ran at once.
    pub(super) peak: usize,
    pub(super) mostly_failed: bool,
}

/// One round after another. Times are in nanoseconds.
#[derive(Debug)]
pub(super) struct Rounds {
    began: Timestamp,
    /// Until this has passed, the calls that end tell of the last round's limit.
    settling: Nanos,
    /// When the first call that counts ended.
    counting_since: Option<Timestamp>,
    sums: Sums,
    /// Of recent rounds: a short one can miss the rare slow calls, and look steady.
    variance: f64,
    /// The mean time of a success, in the last round that had one.
    success_time: f64,
}

#[derive(Debug, Default)]
struct Sums {
    calls: f64,
    time: f64,
    squared_time: f64,
    successes: f64,
    success_time: f64,
    peak: usize,
}

impl Sums {
    fn add(&mut self, time: f64, call: Call) {
        self.calls += 1.0;
        self.time += time;
        self.squared_time += time * time;
        if call.ending == Ending::Success {
            self.successes += 1.0;
            self.success_time += time;
        }
        self.peak = self.peak.max(call.running);
    }

    fn mostly_failed(&self) -> bool {
        self.successes < self.calls / 2.0
    }

    /// Twice the mean time of a call.
    fn two_calls(&self) -> Nanos {
        Nanos((2.0 * self.time / self.calls) as i64)
    }

    /// What one call adds to the variance of [`Measure::latency`], over that latency squared.
    fn variance(&self) -> f64 {
        let of_time = self.squared_time * self.calls / (self.time * self.time) - 1.0;
        // When most calls fail, a quick measure is worth more than an exact one.
        let of_outcome = if self.mostly_failed() {
            0.0
        } else {
            self.calls / self.successes - 1.0
        };
        (of_time + of_outcome).min(MAX_VARIANCE)
    }
}

impl Rounds {
    pub(super) fn new() -> Self {
        Self {
            began: Timestamp::LONG_AGO,
            settling: Nanos::ZERO,
            counting_since: None,
            sums: Sums::default(),
            variance: 0.0,
            success_time: 0.0,
        }
    }

    /// Gives a measure if `call` ends the round. The next one then begins.
    pub(super) fn record(&mut self, call: Call) -> Option<Measure> {
        // A paused clock can make it zero.
        let time = (call.ended - call.started).0.max(1) as f64;
        if !self.tells_of_load(call.ending, time) {
            return None;
        }
        if call.started >= self.began && call.ended - self.began >= self.settling {
            self.counting_since.get_or_insert(call.ended);
        }
        let length = call.ended - self.counting_since?;
        self.sums.add(time, call);

        let wanted = self.sums.variance().max(self.variance) * CALLS_PER_VARIANCE;
        let wanted = wanted.min(self.sums.peak as f64 * MAX_CALLS_PER_PERMIT);
        let is_over = self.sums.calls >= wanted.max(MIN_CALLS)
            && length >= self.sums.two_calls().max(MIN_LENGTH);
        is_over.then(|| self.end(call.ended))
    }

    fn tells_of_load(&self, ending: Ending, time: f64) -> bool {
        match ending {
            Ending::Success => true,
            Ending::Failure => time >= self.success_time * FAST_FAILURE,
            Ending::CutShort if self.success_time > 0.0 => time > self.success_time * IMPATIENCE,
            // No round has had a success, so there is only this one's to go by.
            Ending::CutShort => time * self.sums.successes > self.sums.success_time * IMPATIENCE,
        }
    }

    fn end(&mut self, now: Timestamp) -> Measure {
        let sums = std::mem::take(&mut self.sums);
        (self.began, self.settling, self.counting_since) = (now, sums.two_calls(), None);
        self.variance += (sums.variance() - self.variance) / 4.0;
        if sums.successes > 0.0 {
            self.success_time = sums.success_time / sums.successes;
        }
        Measure {
            latency: sums.time / sums.successes,
            peak: sums.peak,
            mostly_failed: sums.mostly_failed(),
        }
    }
}

#[cfg(test)]
mod tests;
