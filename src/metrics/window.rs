//! A ring of time buckets.
//!
//! Counts only ever grow, and each bucket keeps a "mark": where they stood as it began. The counts
//! of the whole window are then one subtraction, however many calls it holds.

use std::sync::{
    Mutex,
    atomic::{AtomicI64, Ordering},
};

use crate::support::{Nanos, Timestamp, sync::lock};

/// The marks of the last `N` buckets, the one being filled included.
#[derive(Debug)]
pub(crate) struct Window<T, const N: usize> {
    marks: [T; N],
    newest: usize,
    bucket: Nanos,
    bucket_end: Timestamp,
}

impl<T: Copy, const N: usize> Window<T, N> {
    pub(crate) fn new(now: Timestamp, length: Nanos, mark: T) -> Self {
        let bucket = Self::bucket_of(length);
        Self {
            marks: [mark; N],
            newest: 0,
            bucket,
            bucket_end: now + bucket,
        }
    }

    fn bucket_of(length: Nanos) -> Nanos {
        Nanos((length.0 / N as i64).max(1))
    }

    /// The marks are kept, and leave the window as buckets of the new length go by.
    pub(crate) fn set_length(&mut self, now: Timestamp, length: Nanos) {
        self.bucket = Self::bucket_of(length);
        self.bucket_end = self.bucket_end.min(now + self.bucket);
    }

    /// Begins every bucket that is due by `now`, each with a `mark`.
    pub(crate) fn advance(&mut self, now: Timestamp, mut mark: impl FnMut() -> T) {
        if now < self.bucket_end {
            return;
        }
        let due = (now - self.bucket_end).0 / self.bucket.0 + 1;
        for _ in 0..due.min(N as i64) {
            self.newest = (self.newest + 1) % N;
            self.marks[self.newest] = mark();
        }
        self.bucket_end = self.bucket_end + Nanos(due.saturating_mul(self.bucket.0));
    }

    pub(crate) fn bucket_end(&self) -> Timestamp {
        self.bucket_end
    }

    pub(crate) fn oldest(&self) -> &T {
        &self.marks[(self.newest + 1) % N]
    }

    /// Every mark but the oldest.
    pub(crate) fn later_marks(&self) -> impl Iterator<Item = &T> {
        (2..=N).map(|offset| &self.marks[(self.newest + offset) % N])
    }
}

/// A [`Window`] that threads share, and lock only when a bucket ends.
#[derive(Debug)]
pub(super) struct SharedWindow<T, const N: usize> {
    bucket_end: AtomicI64,
    window: Mutex<Window<T, N>>,
}

impl<T: Copy, const N: usize> SharedWindow<T, N> {
    pub(super) fn new(now: Timestamp, length: Nanos, mark: T) -> Self {
        let window = Window::new(now, length, mark);
        Self {
            bucket_end: AtomicI64::new(window.bucket_end.0),
            window: Mutex::new(window),
        }
    }

    /// Returns whether a bucket had ended.
    #[inline]
    pub(super) fn advance(&self, now: Timestamp, mark: impl FnMut() -> T) -> bool {
        let has_ended = now.0 >= self.bucket_end.load(Ordering::Acquire);
        if has_ended {
            self.advance_then(now, mark, |_| ());
        }
        has_ended
    }

    #[cold]
    pub(super) fn advance_then<R>(
        &self,
        now: Timestamp,
        mark: impl FnMut() -> T,
        then: impl FnOnce(&mut Window<T, N>) -> R,
    ) -> R {
        let mut window = lock(&self.window);
        window.advance(now, mark);
        let result = then(&mut window);
        self.bucket_end
            .store(window.bucket_end.0, Ordering::Release);
        result
    }
}
