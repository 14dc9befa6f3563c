//! Reuses one clone of an `Arc` from call to call on a thread. Cloning it for each call would make
//! all threads write to the same reference count.

use std::{cell::Cell, sync::Arc, thread::LocalKey};

/// The `Arc` that a thread's last call gave back, for its next call to use. It may outlive the
/// layer, so it must hold nothing that the user expects to be dropped.
pub(crate) type Spare<T> = Cell<Option<Arc<T>>>;

/// Returns a clone of `state`, which is the thread's spare `Arc` if that points to the same value.
#[inline]
pub(crate) fn lease<T>(state: &Arc<T>, spare: &'static LocalKey<Spare<T>>) -> Arc<T> {
    let spare = spare.try_with(Cell::take).ok().flatten();
    spare
        .filter(|spare| Arc::ptr_eq(spare, state))
        .unwrap_or_else(|| state.clone())
}

#[inline]
pub(crate) fn give_back<T>(lease: Arc<T>, spare: &'static LocalKey<Spare<T>>) {
    // It fails only while the thread ends, and the lease is then dropped.
    let _ = spare.try_with(|spare| spare.set(Some(lease)));
}
