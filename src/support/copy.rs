//! Cloning that can fail.
//!
//! An HTTP body is `Clone`, so that any layer accepts it, yet a live stream has no independent copy.
//! Coherence rules out a trait with one impl for `Clone` and another for `http::Response<Body>`, so
//! the body's `clone` reports here instead. That also reaches a body inside a user's own type.

use std::cell::Cell;

use super::OnDrop;

// `None` unless `copy` is running.
thread_local!(static FOUND: Cell<Option<Fidelity>> = const { Cell::new(None) });

/// Whether a clone can be used in place of its original. Each variant allows less than the one
/// before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fidelity {
    Full,
    /// It is a request, such as a POST, that must not be sent if the original was.
    #[cfg_attr(not(feature = "http"), allow(dead_code, reason = "only adapters know"))]
    NotRepeatable,
    /// Part of it is a live stream.
    Unusable,
}

pub(crate) fn copy<T: Clone>(value: &T) -> (T, Fidelity) {
    let outer = FOUND.replace(Some(Fidelity::Full));
    let _restore = OnDrop(|| FOUND.set(outer));
    (value.clone(), FOUND.get().unwrap_or(Fidelity::Full))
}

/// A clone of `value`, unless some part of it could not be copied.
pub(crate) fn try_copy<T: Clone>(value: &T) -> Option<T> {
    let (copy, fidelity) = copy(value);
    (fidelity != Fidelity::Unusable).then_some(copy)
}

/// A `clone` calls this to say that its result is not a full copy. Returns true if [`copy`] made
/// that call, and so will learn of it.
#[cfg(feature = "http")]
pub(crate) fn report(fidelity: Fidelity) -> bool {
    FOUND.set(FOUND.get().map(|found| found.max(fidelity)));
    FOUND.get().is_some()
}
