//! The adaptive breaker's rule: open on a run of errors that the recent error rate cannot explain.
//!
//! Calls are put in the order in which they began. The order in which they end would show runs
//! that are not there, since failures and successes take different times.

use crate::support::Timestamp;

/// A run opens the circuit if it is less likely than this, at the recent error rate.
const CHANCE: f64 = 1e-6;
/// The error rate is taken to be within these, which makes the run from 6 to 684 calls long.
const LOWEST_RATE: f64 = 0.099;
const HIGHEST_RATE: f64 = 0.98;
/// The error rate is a moving average, in which each new call has a weight of 1 in 64.
const DECAY: f64 = 63.0 / 64.0;
/// How many more errors it takes for each call that may yet succeed and end the run.
const ERRORS_PER_UNDECIDED: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Streak {
    /// The share of errors among the calls that came before the current run of errors.
    error_rate: f64,
    newest_success_began: Timestamp,
    /// Errors of calls that began after that.
    errors: u32,
    first_error_began: Timestamp,
    /// Streams that have opened during the run, less those that have failed in it.
    open_streams: u64,
}

impl Streak {
    pub(super) const NEW: Self = Self {
        error_rate: 0.0,
        newest_success_began: Timestamp::LONG_AGO,
        errors: 0,
        first_error_began: Timestamp::NEVER,
        open_streams: 0,
    };

    pub(super) fn add_successes(&mut self, count: u64, newest_began: Timestamp) {
        if count == 0 {
            return;
        }
        self.newest_success_began = self.newest_success_began.max(newest_began);
        if newest_began >= self.first_error_began {
            self.end();
        }
        self.error_rate *= DECAY.powf(count as f64);
    }

    pub(super) fn add_error(&mut self, began: Timestamp, now: Timestamp) {
        // On a paused clock, calls that follow each other can all be at one moment.
        if began <= self.newest_success_began && began < now {
            self.add_to_rate(1);
            return;
        }
        if self.errors == 0 {
            self.open_streams = 0;
        }
        self.errors = self.errors.saturating_add(1);
        self.first_error_began = self.first_error_began.min(began);
    }

    /// A stream is a success or an error only when it ends.
    pub(super) fn open_stream(&mut self) {
        self.open_streams += 1;
    }

    pub(super) fn fail_stream(&mut self) {
        self.open_streams = self.open_streams.saturating_sub(1);
    }

    /// Makes the run a part of the past.
    pub(super) fn end(&mut self) {
        self.add_to_rate(self.errors);
        (self.errors, self.first_error_began) = (0, Timestamp::NEVER);
    }

    fn add_to_rate(&mut self, errors: u32) {
        self.error_rate = 1.0 - (1.0 - self.error_rate) * DECAY.powf(errors.into());
    }

    /// `running` counts the calls that began with the run's errors and have not ended.
    pub(super) fn is_too_long(&self, running: impl FnOnce() -> u64) -> bool {
        let rate = self.error_rate.clamp(LOWEST_RATE, HIGHEST_RATE);
        let (needed, errors) = (CHANCE.log(rate).ceil() as u64, u64::from(self.errors));
        errors >= needed
            && errors >= needed + ERRORS_PER_UNDECIDED * (running() + self.open_streams)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many errors open the circuit, if each call begins and ends at these times.
    fn errors_needed(mut streak: Streak, began: i64, ended: i64, running: u64) -> Option<u32> {
        (1..100).find(|_| {
            streak.add_error(Timestamp(began), Timestamp(ended));
            streak.is_too_long(|| running)
        })
    }

    #[test]
    fn errors_of_calls_that_began_before_a_success_make_no_run() {
        let mut streak = Streak::NEW;
        streak.add_successes(1, Timestamp(10));
        assert_eq!(errors_needed(streak, 9, 20, 0), None);
        assert_eq!(errors_needed(streak, 10, 20, 0), None);
        assert_eq!(errors_needed(streak, 10, 10, 0), Some(6));
        assert_eq!(errors_needed(streak, 11, 20, 0), Some(6));
    }

    #[test]
    fn each_call_or_stream_of_the_run_that_may_yet_succeed_takes_ten_more_errors() {
        let mut streak = Streak::NEW;
        streak.open_stream();
        assert_eq!(errors_needed(streak, 1, 2, 0), Some(6), "it opened earlier");
        assert_eq!(errors_needed(streak, 1, 2, 2), Some(26));

        streak.add_error(Timestamp(1), Timestamp(2));
        streak.open_stream();
        assert_eq!(errors_needed(streak, 1, 2, 2), Some(35));
        streak.fail_stream();
        assert_eq!(errors_needed(streak, 1, 2, 2), Some(25));
    }
}
