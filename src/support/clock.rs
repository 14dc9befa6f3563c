//! tokio's time as plain integers, which fit in an atomic and cost nothing to add.

use std::{
    ops::{Add, Div, Sub},
    sync::{
        LazyLock,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use tokio::time::Instant;

/// The moment that timestamps count from. It is read from the real clock, because each paused
/// runtime has a time of its own.
static EPOCH: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);

/// A length of time. All arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(
    unnameable_types,
    unreachable_pub,
    reason = "named only by a sealed trait"
)]
pub struct Nanos(pub(crate) i64);

impl Nanos {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const FOREVER: Self = Self(i64::MAX);

    pub(crate) const fn from_millis(millis: i64) -> Self {
        Self(millis * 1_000_000)
    }

    pub(crate) fn from_seconds(seconds: f64) -> Self {
        Self((seconds * 1e9) as i64)
    }

    pub(crate) fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// This length, or `None` if it is [`FOREVER`](Self::FOREVER).
    #[inline]
    pub(crate) fn finite(self) -> Option<Self> {
        (self != Self::FOREVER).then_some(self)
    }
}

impl Add for Nanos {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Nanos {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Div<i64> for Nanos {
    type Output = Self;

    #[inline]
    fn div(self, parts: i64) -> Self {
        Self(self.0 / parts)
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(i64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0.try_into().unwrap_or(0))
    }
}

/// A moment on tokio's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp(pub(crate) i64);

impl Timestamp {
    pub(crate) const LONG_AGO: Self = Self(i64::MIN);
    pub(crate) const NEVER: Self = Self(i64::MAX);

    #[inline]
    pub(crate) fn now() -> Self {
        let (epoch, now) = (*EPOCH, Instant::now().into_std());
        match now.checked_duration_since(epoch) {
            Some(elapsed) => Self(elapsed.as_nanos() as i64),
            // The clock was paused before the epoch was taken.
            None => Self(-Nanos::from(epoch - now).0),
        }
    }

    #[inline]
    pub(crate) fn to_instant(self) -> Instant {
        let distance = Duration::from_nanos(self.0.unsigned_abs());
        Instant::from_std(if self.0 < 0 {
            *EPOCH - distance
        } else {
            *EPOCH + distance
        })
    }
}

impl Add<Nanos> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, length: Nanos) -> Self {
        Self(self.0.saturating_add(length.0))
    }
}

impl Sub<Nanos> for Timestamp {
    type Output = Self;

    #[inline]
    fn sub(self, length: Nanos) -> Self {
        Self(self.0.saturating_sub(length.0))
    }
}

impl Sub for Timestamp {
    type Output = Nanos;

    #[inline]
    fn sub(self, earlier: Self) -> Nanos {
        Nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A length of time that calls read while settings change it.
#[derive(Debug, Default)]
pub(crate) struct AtomicNanos(AtomicI64);

impl AtomicNanos {
    pub(crate) fn new(length: Duration) -> Self {
        Self(AtomicI64::new(Nanos::from(length).0))
    }

    #[inline]
    pub(crate) fn get(&self) -> Nanos {
        Nanos(self.0.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn raise_to(&self, length: Nanos) {
        if length > self.get() {
            self.0.fetch_max(length.0, Ordering::Relaxed);
        }
    }

    pub(crate) fn take(&self) -> Nanos {
        Nanos(self.0.swap(0, Ordering::Relaxed))
    }

    pub(crate) fn set(&self, length: Duration) {
        self.0.store(Nanos::from(length).0, Ordering::Relaxed);
    }
}
