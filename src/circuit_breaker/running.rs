//! How many calls are still running, by when they began.
//!
//! Quick failures end before slow successes, so the calls that have ended are no fair sample until
//! the calls that began with them have ended too.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::support::{Nanos, Timestamp};

const TICK: Nanos = Nanos::from_millis(250);
/// Calls older than this many ticks are no longer waited for.
const REMEMBERED_TICKS: i64 = 32;
/// Twice `REMEMBERED_TICKS`, so that an older call's slot is not soon read as a new tick's.
const SLOTS: usize = 64;

#[derive(Debug)]
pub(super) struct RunningCalls {
    epoch: Timestamp,
    by_tick: [AtomicU32; SLOTS],
}

impl RunningCalls {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            epoch: now,
            by_tick: [const { AtomicU32::new(0) }; SLOTS],
        }
    }

    #[inline]
    fn tick(&self, moment: Timestamp) -> i64 {
        (moment - self.epoch).0 / TICK.0
    }

    #[inline]
    fn slot(&self, tick: i64) -> &AtomicU32 {
        &self.by_tick[tick as usize % SLOTS]
    }

    #[inline]
    pub(super) fn enter(&self, started: Timestamp) {
        self.slot(self.tick(started)).fetch_add(1, Relaxed);
    }

    #[inline]
    pub(super) fn leave(&self, started: Timestamp) {
        self.slot(self.tick(started)).fetch_sub(1, Relaxed);
    }

    /// The recent calls that began no later than the tick of `moment`.
    pub(super) fn begun_by(&self, moment: Timestamp, now: Timestamp) -> u64 {
        let ticks = self.tick(now) - REMEMBERED_TICKS..=self.tick(moment.min(now));
        ticks
            .map(|tick| u64::from(self.slot(tick).load(Relaxed)))
            .sum()
    }
}
