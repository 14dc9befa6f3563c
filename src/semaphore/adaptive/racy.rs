//! A value that threads read and write with no lock and no ordering.

use std::{
    marker::PhantomData,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::support::Timestamp;

/// Of two updates at the same moment, one may be lost. That suits an estimate, and costs no more
/// than a plain field.
#[derive(Debug)]
pub(super) struct Racy<T>(AtomicU64, PhantomData<T>);

pub(super) trait Word: Copy {
    /// The value before anything has been measured.
    const UNMEASURED: Self;

    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

impl<T: Word> Racy<T> {
    pub(super) fn new(value: T) -> Self {
        Self(AtomicU64::new(value.to_word()), PhantomData)
    }

    #[inline]
    pub(super) fn get(&self) -> T {
        T::from_word(self.0.load(Relaxed))
    }

    #[inline]
    pub(super) fn set(&self, value: T) {
        // A write takes the cache line from the other threads, even if it changes nothing.
        if self.0.load(Relaxed) != value.to_word() {
            self.0.store(value.to_word(), Relaxed);
        }
    }
}

impl<T: Word> Default for Racy<T> {
    fn default() -> Self {
        Self::new(T::UNMEASURED)
    }
}

impl Racy<f64> {
    #[inline]
    pub(super) fn add(&self, amount: f64) {
        self.set(self.get() + amount);
    }

    /// Adds `sample` to a moving average of about the last `span` samples.
    #[inline]
    pub(super) fn average_in(&self, sample: f64, span: f64) {
        self.add((sample - self.get()) / span);
    }
}

impl Word for f64 {
    const UNMEASURED: Self = 0.0;

    #[inline]
    fn to_word(self) -> u64 {
        self.to_bits()
    }

    #[inline]
    fn from_word(word: u64) -> Self {
        Self::from_bits(word)
    }
}

impl Word for Timestamp {
    const UNMEASURED: Self = Self::LONG_AGO;

    #[inline]
    fn to_word(self) -> u64 {
        self.0.cast_unsigned()
    }

    #[inline]
    fn from_word(word: u64) -> Self {
        Self(word.cast_signed())
    }
}
