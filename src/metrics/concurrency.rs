//! How many calls are running, and the most there were in the rolling window.

use std::{
    sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use super::{COUNT_BUCKETS, window::SharedWindow};
use crate::support::{Nanos, Timestamp};

#[derive(Debug)]
pub(crate) struct Concurrency {
    current: AtomicUsize,
    /// The peak of the bucket being filled.
    peak: AtomicUsize,
    /// When a call was last answered, or none was running.
    silent_since: AtomicI64,
    /// Each mark is the peak of the bucket before it.
    window: SharedWindow<usize, COUNT_BUCKETS>,
}

impl Concurrency {
    pub(crate) fn new(now: Timestamp, window: Duration) -> Self {
        Self {
            current: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            silent_since: AtomicI64::new(now.0),
            window: SharedWindow::new(now, window.into(), 0),
        }
    }

    fn mark(&self) -> usize {
        self.peak.swap(self.current(), Relaxed)
    }

    /// Must run shortly before each change, so that a peak lands in the right bucket.
    #[inline]
    pub(crate) fn advance(&self, now: Timestamp) {
        self.advance_and(now, || ());
    }

    /// The same, and calls `at_new_bucket` if one begins.
    #[inline]
    pub(crate) fn advance_and(&self, now: Timestamp, at_new_bucket: impl FnOnce()) {
        if self.window.advance(now, || self.mark()) {
            at_new_bucket();
        }
        if self.current() == 0 {
            self.end_silence(now);
        }
    }

    #[inline]
    pub(super) fn end_silence(&self, now: Timestamp) {
        self.silent_since.store(now.0, Relaxed);
    }

    /// For how long calls have been running with no answer to any. `None` if none is running.
    pub(crate) fn silence(&self, now: Timestamp) -> Option<Nanos> {
        (self.current() > 0).then(|| now - Timestamp(self.silent_since.load(Relaxed)))
    }

    /// Advances the window after a [`leave`](Self::leave) that did not read the clock. The call
    /// that left is counted in the buckets that have passed, since it was running then.
    #[inline]
    pub(super) fn advance_after_leave(&self, now: Timestamp) {
        self.window.advance(now, || {
            // It may never have entered, or still be running on its thread.
            let running = (self.current() + 1).min(self.peak.load(Relaxed));
            self.peak.swap(running.max(self.current()), Relaxed)
        });
    }

    #[inline]
    pub(crate) fn enter(&self) {
        let current = self.current.fetch_add(1, Relaxed) + 1;
        if current > self.peak.load(Relaxed) {
            self.peak.fetch_max(current, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn leave(&self) {
        self.current.fetch_sub(1, Relaxed);
    }

    pub(crate) fn current(&self) -> usize {
        self.current.load(Relaxed)
    }

    pub(crate) fn rolling_peak(&self, now: Timestamp) -> usize {
        self.window.advance_then(
            now,
            || self.mark(),
            |window| {
                window
                    .later_marks()
                    .copied()
                    .fold(self.peak.load(Relaxed), usize::max)
            },
        )
    }

    pub(crate) fn set_window(&self, now: Timestamp, length: Duration) {
        self.window.advance_then(
            now,
            || self.mark(),
            |window| window.set_length(now, length.into()),
        );
    }
}
