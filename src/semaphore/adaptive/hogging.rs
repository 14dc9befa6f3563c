//! Notices calls that compute for long and never await.
//!
//! Those queue in the runtime, before they reach the semaphore, so no more of them ever seem to run
//! than there are threads. If each yields once when it has its permit, that queue forms behind the
//! semaphore, where the limit can see it.

use super::racy::Racy;
use crate::support::{Nanos, Timestamp};

/// A call that holds its thread for less than this hogs nothing.
const LONG: Nanos = Nanos::from_millis(1);
/// Each call that hogs its thread adds this to a debt, which drains as time passes,
const DEBT_PER_CALL: Nanos = Nanos::from_millis(100);
/// and calls yield while the debt is above this. So a thread that the system has held up once or
/// twice changes nothing.
const DEBT_TO_YIELD: Nanos = Nanos::from_millis(400);
/// For how long they then yield. A call that yields cannot be told from one that awaits.
const YIELDS_FOR: Nanos = Nanos::from_millis(5000);

#[derive(Debug)]
pub(super) struct Hogging {
    debt_ends: Racy<Timestamp>,
}

impl Hogging {
    pub(super) fn new() -> Self {
        Self {
            debt_ends: Racy::new(Timestamp::LONG_AGO),
        }
    }

    /// For a call that was ready at its first poll.
    #[inline]
    pub(super) fn add(&self, ended: Timestamp, took: Nanos) {
        if took >= LONG && !self.must_yield(ended) {
            // Its own time does not drain the debt, or slow calls would never add up.
            let debt = (self.debt_ends.get() + took - ended).max(Nanos::ZERO) + DEBT_PER_CALL;
            let extra = if debt > DEBT_TO_YIELD {
                YIELDS_FOR
            } else {
                Nanos::ZERO
            };
            self.debt_ends.set(ended + debt + extra);
        }
    }

    #[inline]
    pub(super) fn must_yield(&self, now: Timestamp) -> bool {
        self.debt_ends.get() - now > DEBT_TO_YIELD
    }
}
