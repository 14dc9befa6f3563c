//! Cloning that can fail.
//!
//! An HTTP body is `Clone`, so that any layer accepts it, yet a live stream has no independent copy.
//! Coherence rules out a trait with one impl for `Clone` and another for `http::Response<Body>`, so
//! the body's `clone` reports here instead. That also reaches a body inside a user's own type.

use std::cell::Cell;

use super::OnDrop;

// Whether the clone is whole so far. `None` unless `copy` is running.
thread_local!(static IS_WHOLE: Cell<Option<bool>> = const { Cell::new(None) });

/// A clone of `value`, and whether every part of it could be copied.
pub(crate) fn copy<T: Clone>(value: &T) -> (T, bool) {
    let outer = IS_WHOLE.replace(Some(true));
    let _restore = OnDrop(|| IS_WHOLE.set(outer));
    (value.clone(), IS_WHOLE.get() == Some(true))
}

/// A clone of `value`, unless some part of it could not be copied.
pub(crate) fn try_copy<T: Clone>(value: &T) -> Option<T> {
    let (copy, is_whole) = copy(value);
    is_whole.then_some(copy)
}

/// A `clone` calls this to say that its result cannot stand in for the original. Returns true if
/// [`copy`] made that call, and so will learn of it.
#[cfg(feature = "http")]
pub(crate) fn refuse() -> bool {
    IS_WHOLE.set(IS_WHOLE.get().and(Some(false)));
    IS_WHOLE.get().is_some()
}
