//! Successes that were recorded with no lock, and that the machine has yet to hear of.

use std::sync::atomic::AtomicI64;

use super::silence::Successes;
use crate::support::{
    AtomicNanos, Nanos, Timestamp,
    sync::atomic::{AtomicU64, Ordering},
};

/// All of them belong to the machine's current bucket.
#[derive(Debug)]
pub(super) struct Uncounted {
    count: AtomicU64,
    slowest: AtomicNanos,
    /// The longest time between the beginnings of two successes.
    longest_gap: AtomicNanos,
    /// When the newest success began. A race may leave the time of the one just before it.
    newest_began: AtomicI64,
}

impl Uncounted {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            count: AtomicU64::new(0),
            slowest: AtomicNanos::default(),
            longest_gap: AtomicNanos::default(),
            newest_began: AtomicI64::new(now.0),
        }
    }

    /// Adds a success that ends `now`, and that the dependency `had` for this long.
    #[inline(always)]
    pub(super) fn add(&self, now: Timestamp, had: Nanos) {
        self.slowest.raise_to(had);
        let began = now - had;
        let gap = began - Timestamp(self.newest_began.load(Ordering::Relaxed));
        if gap > Nanos::ZERO {
            self.longest_gap.raise_to(gap);
            self.newest_began.store(began.0, Ordering::Relaxed);
        }
        self.count.fetch_add(1, Ordering::AcqRel);
    }

    /// Notes when the newest success began that the machine has counted by itself.
    pub(super) fn note_newest(&self, began: Timestamp) {
        self.newest_began.fetch_max(began.0, Ordering::Relaxed);
    }

    /// Takes the successes, and the time of the slowest.
    pub(super) fn take(&self) -> (Successes, Nanos) {
        let successes = Successes {
            count: self.count.swap(0, Ordering::AcqRel),
            newest_began: Timestamp(self.newest_began.load(Ordering::Relaxed)),
            longest_gap: self.longest_gap.take(),
        };
        (successes, self.slowest.take())
    }
}
