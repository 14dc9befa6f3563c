//! Small parts that several layers are built from.

mod clock;
mod dispatch;
mod macros;
#[cfg(all(test, hystrix_loom))]
mod models;
mod striped;
pub(crate) mod sync;

use std::{
    mem,
    sync::atomic::{AtomicU64, Ordering},
};

pub(crate) use clock::{AtomicNanos, Nanos, Timestamp};
pub(crate) use dispatch::Dispatch;
pub(crate) use macros::{always_ready, opaque_debug};
pub(crate) use striped::{Lease, STRIPES, Spare, Striped};

/// Tells one cache, command or collapser from all others in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(u64);

impl Id {
    /// An id that [`Id::unique`] never gives.
    pub(crate) const RESERVED: Self = Self(0);

    pub(crate) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Runs a closure when dropped.
pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Runs `work`, and `on_panic` if it unwinds.
///
/// Asking `thread::panicking()` in a destructor would miss a panic that is caught before the
/// future is dropped, and would blame a call for its caller's panic.
#[inline(always)]
pub(crate) fn watch_for_panic<R>(work: impl FnOnce() -> R, on_panic: impl FnMut()) -> R {
    let guard = OnDrop(on_panic);
    let result = work();
    mem::forget(guard);
    result
}
