//! Lets patient calls out a few at a time.
//!
//! If a whole batch went on to wait for a permit, it could no longer be slowed down when the
//! dependency began to fail or to throttle.

use crate::support::{Nanos, Timestamp};

/// How many may be on their way at once. More than one keeps a busy executor from setting the pace.
const MOST_UNSENT: usize = 8;
/// Fewer failures in a row than this say nothing of the next call.
const LEAST_FAILURES: u32 = 3;
/// While they fail or are throttled, they are apart by this fraction of the time that it has lasted. So an outage
/// costs a few dozen calls, however quickly each fails, and its end is soon noticed.
const OUTAGE_PER_GAP: i64 = 8;
const GAPS: [Nanos; 2] = [Nanos::from_millis(1), Nanos::from_millis(1000)];

#[derive(Debug, Default)]
pub(super) struct PatientCalls {
    unsent: usize,
    /// When the failures began, and how many there have been.
    failing: Option<(Timestamp, u32)>,
    last_admitted: Option<Timestamp>,
}

impl PatientCalls {
    pub(super) fn opens_at(&self) -> Timestamp {
        match self.failing.zip(self.last_admitted) {
            _ if self.unsent >= MOST_UNSENT => Timestamp::NEVER,
            Some(((since, LEAST_FAILURES..), last)) => {
                last + ((last - since) / OUTAGE_PER_GAP).clamp(GAPS[0], GAPS[1])
            }
            _ => Timestamp::LONG_AGO,
        }
    }

    pub(super) fn admit(&mut self, now: Timestamp) {
        (self.unsent, self.last_admitted) = (self.unsent + 1, Some(now));
    }

    /// For a call that is sent, or never will be.
    pub(super) fn leave(&mut self) {
        self.unsent -= 1;
    }

    pub(super) fn record_failure(&mut self, now: Timestamp) {
        let (since, failures) = self.failing.unwrap_or((now, 0));
        self.failing = Some((since, failures.saturating_add(1)));
    }

    /// An answer to a call that was `sent` before the failures began only weighs against them.
    pub(super) fn record_answer(&mut self, sent: Timestamp) {
        let failing = self.failing.filter(|&(since, _)| sent < since);
        self.failing =
            failing.and_then(|(since, failures)| Some((since, failures.checked_sub(2)?)));
    }
}
