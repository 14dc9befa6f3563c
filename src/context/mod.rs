//! What travels with a call, out of sight of the request's type.
//!
//! Each part is a thread-local that a future sets while it polls the future inside it.

mod cancellation;
mod carried;
mod copy;
mod deadline;
mod marker;
mod scope;
mod scope_layer;
mod transfer;

use std::{cell::Cell, thread::LocalKey};

pub use cancellation::is_cancelled;
pub(crate) use cancellation::{
    Cancellation, expired_deadline, judge_expiry_by, with_expired_deadline,
};
pub(crate) use carried::Carried;
#[cfg(feature = "http")]
pub(crate) use copy::refuse_copy;
pub(crate) use copy::try_copy;
pub(crate) use deadline::Deadline;
pub use deadline::time_left;
pub(crate) use marker::{Marker, Parts};
pub use scope::RequestScope;
pub use scope_layer::{RequestScopeLayer, RequestScopeService};
pub(crate) use transfer::Transfer;

/// Sets `cell` until the guard is dropped, also by a panic.
#[inline(always)]
fn set_for_now<T: Copy>(cell: &'static LocalKey<Cell<T>>, value: T) -> impl Sized {
    let outer = cell.replace(value);
    crate::support::OnDrop(move || cell.set(outer))
}

/// Runs `work` with `cell` set to `value`.
#[inline(always)]
fn with_value<T: Copy, R>(
    cell: &'static LocalKey<Cell<T>>,
    value: T,
    work: impl FnOnce() -> R,
) -> R {
    let _restore = set_for_now(cell, value);
    work()
}
