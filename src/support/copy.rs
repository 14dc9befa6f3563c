//! Cloning that can fail.
//!
//! An HTTP body is `Clone`, so that any layer accepts it, yet a live stream has no copy. Coherence
//! rules out a trait with one impl for `Clone` and another for `http::Response<Body>`, so the
//! body's `clone` reports here instead. That also reaches a body inside a user's own type.

use std::cell::Cell;

use super::with_value;

thread_local!(static REFUSED: Cell<bool> = const { Cell::new(false) });

/// A clone of `value`, unless some part of it could not be copied.
pub(crate) fn try_copy<T: Clone>(value: &T) -> Option<T> {
    with_value(&REFUSED, false, || {
        Some(value.clone()).filter(|_| !REFUSED.get())
    })
}

/// Called from a `clone` that has returned a stand-in.
#[cfg(feature = "http")]
pub(crate) fn refuse_copy() {
    REFUSED.set(true);
}
