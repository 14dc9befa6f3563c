//! Small parts that several layers are built from.

mod clock;
pub(crate) mod copy;
#[cfg(all(test, hystrix_loom))]
pub(crate) mod loom_sync;
mod macros;
mod places;
pub(crate) mod sync;

use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use clock::{AtomicNanos, Nanos, Timestamp};
pub(crate) use macros::{
    always_ready, debug_fields, opaque_debug, opaque_future, refuse_zero, watch_for_panic,
    wraps_service,
};
pub(crate) use places::{Place, Places};

/// Tells one cache, command or collapser from all others in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(u64);

impl Id {
    /// An id that [`Id::unique`] never gives.
    pub(crate) const RESERVED: Self = Self(0);

    #[inline]
    pub(crate) const fn get(self) -> u64 {
        self.0
    }

    pub(crate) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Keeps other crates from implementing a trait that they may name in bounds.
#[allow(unnameable_types, unreachable_pub, reason = "that is its purpose")]
pub trait Sealed {}

/// Runs a closure when dropped.
pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}
