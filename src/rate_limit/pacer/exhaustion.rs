//! Holds calls back while a quota is used up, as one that is counted by the minute can be.
//!
//! Every hold is a test. It is never much longer than the run of throttled calls that led to it,
//! and a trial follows it, in which any call that is accepted ends the run. So a `Retry-After` that
//! was meant for one caller cannot stop the others for long.

use super::answers::Sent;
use crate::support::{Nanos, Timestamp};

/// Fewer throttled calls in a row are usual at any quota.
const LEAST_RUN: u64 = 3;
/// A hold is this many times as long as its run, if the dependency has asked for that much.
/// Otherwise it is as many times shorter, and at most `LONGEST_GUESS`.
const TRUST: i64 = 4;
const LONGEST_GUESS: Nanos = Nanos::from_millis(8000);
/// `Retry-After` is in whole seconds, so it may be this much too long.
const ROUNDING: Nanos = Nanos::from_millis(1000);
/// Under a known quota, a hold is this many times as long as the trial after it.
const HOLD_PER_TRIAL: i64 = 16;
/// Otherwise a trial lasts this long, and `TRIAL_PER_RUN` times any run that a lone call has ended.
const LEAST_TRIAL: Nanos = Nanos::from_millis(1000);
const TRIAL_PER_RUN: i64 = 8;
/// A quota that is renewed accepts at least this many calls in a row.
const RENEWAL: u64 = 5;

#[derive(Clone, Copy, Debug)]
struct ThrottledRun {
    began: Timestamp,
    throttled: u64,
    last_hold: Nanos,
    held_until: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Exhaustion {
    run: Option<ThrottledRun>,
    /// The length of the last run, and the calls accepted since.
    last_run: Nanos,
    accepted: u64,
    /// The longest run that was ended by too few calls for a renewal. It shows how rare the calls
    /// of other callers are.
    longest_gap: Nanos,
}

impl Exhaustion {
    pub(super) fn holds_until(&self) -> Timestamp {
        self.run.map_or(Timestamp::LONG_AGO, |run| run.held_until)
    }

    pub(super) fn record_accepted(&mut self, call: Sent) {
        if let Some(run) = self.run.take() {
            (self.last_run, self.accepted) = (call.at - run.began, 0);
        }
        self.accepted += 1;
    }

    pub(super) fn record_throttled(
        &mut self,
        now: Timestamp,
        call: Sent,
        asked: Nanos,
        is_quota_known: bool,
    ) {
        let is_renewed = self.accepted >= RENEWAL;
        if !is_renewed {
            self.longest_gap = self.longest_gap.max(self.last_run);
        }
        let run = self.run.get_or_insert(ThrottledRun {
            began: call.at,
            throttled: 0,
            last_hold: Nanos::ZERO,
            held_until: call.at,
        });
        run.throttled += 1;
        if run.throttled < LEAST_RUN {
            return;
        }
        let times = |factor: i64, length: Nanos| Nanos(length.0.saturating_mul(factor));
        let length = now - run.began;
        let guess = LONGEST_GUESS.min(length / TRUST);
        let hold = guess.max((asked - ROUNDING).min(times(TRUST, length)));
        let trial = match is_quota_known && is_renewed {
            true => run.last_hold / HOLD_PER_TRIAL,
            false => LEAST_TRIAL
                .max(run.last_hold / TRUST)
                .max(times(TRIAL_PER_RUN, self.longest_gap)),
        };
        if call.at - run.held_until >= trial {
            (run.held_until, run.last_hold) = (now + hold, hold);
        }
    }
}
