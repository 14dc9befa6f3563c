//! Lets a call keep its layer's state alive without writing to a count that all threads share.

use std::{cell::Cell, sync::Arc, thread::LocalKey};

/// The `Arc` that a thread's last call gave back, for its next call to take over. It keeps its
/// value alive, so that must hold nothing of the user's.
pub(crate) type Spare<T> = Cell<Option<Arc<T>>>;

/// A clone of `state`: the thread's spare one, if it has that.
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
