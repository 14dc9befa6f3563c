//! Limits further attempts to a share of the calls, with no lock.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::support::{Nanos, Timestamp};

/// The price of one attempt. A call earns a percentage of it.
pub(super) const ATTEMPT: i64 = 100;
/// An attempt is free this often, so that a client with hardly any traffic can retry at all.
const FREE_ATTEMPT_EVERY: Nanos = Nanos::from_millis(1000);

pub(super) struct AttemptBudget {
    saved: AtomicI64,
    next_free: AtomicI64,
}

impl AttemptBudget {
    pub(super) fn new(attempts: i64) -> Self {
        Self {
            saved: AtomicI64::new(attempts * ATTEMPT),
            next_free: AtomicI64::new(Timestamp::LONG_AGO.0),
        }
    }

    /// Saves `amount`, unless `most` attempts are saved already.
    #[inline]
    pub(super) fn earn(&self, amount: i64, most: i64) {
        if self.saved.load(Relaxed) < most * ATTEMPT {
            self.saved.fetch_add(amount, Relaxed);
        }
    }

    pub(super) fn holds(&self, attempts: i64) -> bool {
        self.saved.load(Relaxed) >= attempts * ATTEMPT
    }

    /// Pays for an attempt, if enough is saved.
    pub(super) fn spend(&self) -> bool {
        let pay = |saved: i64| (saved >= ATTEMPT).then_some(saved - ATTEMPT);
        self.saved.fetch_update(Relaxed, Relaxed, pay).is_ok()
    }

    /// Takes the attempt that is free, if one is due.
    pub(super) fn spend_free(&self, now: Timestamp) -> bool {
        let take = |due: i64| (due <= now.0).then_some((now + FREE_ATTEMPT_EVERY).0);
        self.next_free.fetch_update(Relaxed, Relaxed, take).is_ok()
    }
}
