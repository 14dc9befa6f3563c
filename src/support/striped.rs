//! An `Arc` whose reference count threads do not fight over.
//!
//! Each call's future must keep its layer's state alive. With a plain `Arc`, that moves one cache
//! line between cores twice a call, for each layer.

use std::{
    array,
    cell::Cell,
    fmt,
    ops::Deref,
    ptr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::LocalKey,
};

pub(crate) const STRIPES: usize = 8;

/// The handle that layers and services hold.
pub(crate) struct Striped<T>(Arc<Stripes<T>>);

struct Stripes<T> {
    value: Arc<T>,
    leases: [Lease<T>; STRIPES],
    after_last_handle: fn(&T),
}

impl<T> Drop for Stripes<T> {
    fn drop(&mut self) {
        (self.after_last_handle)(&self.value);
    }
}

/// The handle that one call holds.
pub(crate) struct Lease<T>(Arc<Stripe<T>>);

#[repr(align(64))]
struct Stripe<T> {
    value: Arc<T>,
    index: usize,
}

impl<T> Striped<T> {
    pub(crate) fn new(value: T) -> Self {
        Self::with_cleanup(value, |_| ())
    }

    /// `after_last_handle` runs even if a lease still keeps the value alive.
    pub(crate) fn with_cleanup(value: T, after_last_handle: fn(&T)) -> Self {
        let value = Arc::new(value);
        let stripe = |index| {
            Lease(Arc::new(Stripe {
                value: value.clone(),
                index,
            }))
        };
        let leases = array::from_fn(stripe);
        Self(Arc::new(Stripes {
            value,
            leases,
            after_last_handle,
        }))
    }

    pub(crate) fn has_clones(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Whether any call holds it.
    pub(crate) fn is_leased(&self) -> bool {
        self.0
            .leases
            .iter()
            .any(|stripe| Arc::strong_count(&stripe.0) > 1)
    }

    #[inline]
    pub(crate) fn lease(&self) -> Lease<T> {
        Lease(self.0.leases[this_threads_stripe() % STRIPES].0.clone())
    }
}

/// The lease that a thread's last call gave back, which its next call takes over with no atomic
/// operation. It keeps its value alive, so that must hold nothing of the user's.
pub(crate) type Spare<T> = Cell<Option<Lease<T>>>;

impl<T> Striped<T> {
    #[inline(always)]
    pub(crate) fn lease_from(&self, spare: &'static LocalKey<Spare<T>>) -> Lease<T> {
        let spare = spare.try_with(Cell::take).ok().flatten();
        spare
            .filter(|lease| ptr::eq::<T>(&**lease, &**self))
            .unwrap_or_else(|| self.lease())
    }
}

impl<T> Lease<T> {
    #[inline(always)]
    pub(crate) fn give_back(self, spare: &'static LocalKey<Spare<T>>) {
        // It fails only while the thread ends, and the lease is then dropped.
        let _ = spare.try_with(|spare| spare.set(Some(self)));
    }

    /// Below [`STRIPES`], and rarely the same for two busy threads.
    #[inline]
    pub(crate) fn stripe(&self) -> usize {
        self.0.index
    }
}

#[inline]
fn this_threads_stripe() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    thread_local!(static STRIPE: Cell<usize> = const { Cell::new(0) });
    if STRIPE.get() == 0 {
        STRIPE.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    STRIPE.get()
}

impl<T> Clone for Striped<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Striped<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Striped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
