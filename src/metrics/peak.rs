//! The most calls that ran at once in the rolling window.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use super::{COUNT_BUCKETS, window::SharedWindow};
use crate::support::Timestamp;

/// It follows a count that the bulkhead keeps. Each method's `running` is that count now.
#[derive(Debug)]
pub(crate) struct Peak {
    /// The peak of the bucket being filled.
    newest: AtomicUsize,
    /// Each mark is the peak of the bucket before it.
    window: SharedWindow<usize, COUNT_BUCKETS>,
}

impl Peak {
    pub(crate) fn new(now: Timestamp, window: Duration) -> Self {
        Self {
            newest: AtomicUsize::new(0),
            window: SharedWindow::new(now, window.into(), 0),
        }
    }

    /// Must run shortly before each call leaves. Returns whether a new bucket has begun.
    #[inline]
    pub(crate) fn advance(&self, now: Timestamp, running: impl Fn() -> usize) -> bool {
        (self.window).advance(now, || self.newest.swap(running(), Relaxed))
    }

    /// Notes that a call has begun, which `running` includes. Returns the same as `advance`.
    #[inline]
    pub(crate) fn enter(&self, now: Timestamp, running: usize) -> bool {
        let is_new_bucket = self.advance(now, || running.saturating_sub(1));
        if running > self.newest.load(Relaxed) {
            self.newest.fetch_max(running, Relaxed);
        }
        is_new_bucket
    }

    pub(crate) fn read(&self, now: Timestamp, running: usize) -> usize {
        let mark = || self.newest.swap(running, Relaxed);
        self.window.advance_then(now, mark, |window| {
            let earlier = window.later_marks().copied();
            earlier.fold(self.newest.load(Relaxed), usize::max)
        })
    }

    pub(crate) fn set_window(&self, now: Timestamp, length: Duration, running: usize) {
        let mark = || self.newest.swap(running, Relaxed);
        (self.window).advance_then(now, mark, |window| window.set_length(now, length.into()));
    }
}
