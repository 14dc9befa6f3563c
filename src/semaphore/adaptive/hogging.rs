//! Sheds calls that compute for long and never await.
//!
//! Such calls queue in the runtime before they reach the semaphore, which so never sees more of
//! them than there are threads. To measure that queue, each call first yields once. A call that
//! waits too long to be polled again is refused.

use super::racy::Racy;
use crate::support::{Nanos, Timestamp};

/// A call that holds its thread for less than this hogs nothing.
const LONG: Nanos = Nanos::from_millis(1);
/// Each call that hogs its thread adds this to a debt, which drains as time passes.
const DEBT_PER_CALL: Nanos = Nanos::from_millis(100);
/// Calls yield while the debt is above this. So a thread that the system has held up once or
/// twice changes nothing.
const DEBT_TO_YIELD: Nanos = Nanos::from_millis(400);
const MOST_DEBT: Nanos = Nanos::from_millis(3000);

/// The share of its timeout that a call of a burst may wait.
const LONGEST_IN_A_BURST: f64 = 0.8;
/// The share is smaller in a lasting overload, where a call has already waited about as long
/// before the runtime took it in.
const LONGEST_IN_AN_OVERLOAD: f64 = 0.25;
/// An overload lasts for this many timeouts after a refusal.
const OVERLOAD_LASTS: f64 = 2.0;

#[derive(Debug, Default)]
pub(crate) struct Hogging {
    debt_ends: Racy<Timestamp>,
    last_refusal: Racy<Timestamp>,
}

impl Hogging {
    /// Records a call whose work was ready at its first poll.
    #[inline]
    pub(crate) fn add(&self, ended: Timestamp, took: Nanos) {
        if took >= LONG {
            // The call's own time does not drain the debt, or slow calls would never add up.
            let debt = (self.debt_ends.get() + took - ended).max(Nanos::ZERO) + DEBT_PER_CALL;
            self.debt_ends.set(ended + debt.min(MOST_DEBT));
        }
    }

    #[inline]
    pub(crate) fn must_yield(&self, now: Timestamp) -> bool {
        self.debt_ends.get() - now > DEBT_TO_YIELD
    }

    /// Whether to refuse a call that has been polled again after `waited`.
    pub(crate) fn refuses(&self, now: Timestamp, waited: Nanos, timeout: Nanos) -> bool {
        let in_timeouts = |length: Nanos| length.as_seconds() / timeout.as_seconds();
        let longest = match in_timeouts(now - self.last_refusal.get()) < OVERLOAD_LASTS {
            true => LONGEST_IN_AN_OVERLOAD,
            false => LONGEST_IN_A_BURST,
        };
        let refuses = in_timeouts(waited) > longest;
        if refuses {
            self.last_refusal.set(now);
        }
        refuses
    }
}
