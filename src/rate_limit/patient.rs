//! Lets patient calls out a few at a time.
//!
//! If a whole batch went on to wait for a permit, it could no longer be slowed down when the
//! dependency began to fail or to throttle.

use crate::support::{Nanos, Timestamp};

/// How many patient calls may be admitted and not yet sent. More than one keeps a busy executor
/// from setting the pace.
const MOST_UNSENT: usize = 8;
/// Fewer failures in a run than this may be chance.
const LEAST_FAILURES: u32 = 5;
/// While patient calls fail or are throttled, the gap between two is the length of that outage
/// divided by this, within `GAPS`.
/// So an outage costs a few dozen calls, however quickly each fails, and its end is soon noticed.
const OUTAGE_PER_GAP: i64 = 8;
const GAPS: [Nanos; 2] = [Nanos::from_millis(1), Nanos::from_millis(1000)];

/// Failures of calls that were sent one after another. Answers to earlier calls may still come in.
#[derive(Clone, Copy, Debug)]
struct FailingRun {
    since: Timestamp,
    /// The number of its first call.
    first: u32,
    failures: u32,
}

impl FailingRun {
    /// How many calls after its first this one was sent, unless it was sent before.
    fn offset_of(self, number: u32) -> Option<u32> {
        u32::try_from(number.wrapping_sub(self.first).cast_signed()).ok()
    }
}

#[derive(Debug, Default)]
pub(super) struct PatientCalls {
    unsent: usize,
    sent: u32,
    run: Option<FailingRun>,
    last_admitted: Option<Timestamp>,
}

impl PatientCalls {
    pub(super) fn opens_at(&self) -> Timestamp {
        match self.run.zip(self.last_admitted) {
            _ if self.unsent >= MOST_UNSENT => Timestamp::NEVER,
            Some((run, last)) if run.failures >= LEAST_FAILURES => {
                last + ((last - run.since) / OUTAGE_PER_GAP).clamp(GAPS[0], GAPS[1])
            }
            _ => Timestamp::LONG_AGO,
        }
    }

    pub(super) fn admit(&mut self, now: Timestamp) {
        (self.unsent, self.last_admitted) = (self.unsent + 1, Some(now));
    }

    /// Notes that an admitted call has been sent, or never will be.
    pub(super) fn leave(&mut self) {
        self.unsent -= 1;
    }

    pub(super) fn next_number(&mut self) -> u32 {
        self.sent = self.sent.wrapping_add(1);
        self.sent
    }

    pub(super) fn record_failure(&mut self, now: Timestamp, number: u32) {
        // Failures end out of order too, so a run allows for a few calls that are still out.
        let is_broken =
            |run: &mut FailingRun| run.offset_of(number) > Some(run.failures.saturating_mul(3) / 2);
        self.run.take_if(is_broken);
        let run = self.run.get_or_insert(FailingRun {
            since: now,
            first: number,
            failures: 0,
        });
        run.failures = run.failures.saturating_add(1);
    }

    pub(super) fn record_answer(&mut self, number: u32) {
        self.run.take_if(|run| run.offset_of(number).is_some());
    }
}
