//! What travels with a call without being part of its request.
//!
//! A [`CallContext`] holds the call's deadline, its [`Priority`], its tenant, its patience and its [`RequestScope`]. Nested
//! calls inherit it. A spawned task does not, until you hand it over with [`CallContext::run`].

// The context is kept in the thread. A future sets it while it polls the future inside it, and
// afterwards reads the `Report` that the inner one has left.

mod call_context;
mod deadline;
mod delivery;
mod hooks;
mod priority;
mod report;
mod reprieve;
mod scope;
mod scope_layer;
mod sharing;
mod transfer;
mod unfinished;

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

pub use call_context::{CallContext, InContext};
pub use deadline::time_left;
pub(crate) use deadline::{Deadline, Stacked};
pub(crate) use delivery::Delivery;
pub(crate) use hooks::TaskLocals;
pub use priority::{Priority, WithPriority};
pub use report::is_cancelled;
pub(crate) use report::{Queued, Report};
pub(crate) use reprieve::Reprieve;
pub use scope::{RequestScope, Scoped};
pub use scope_layer::{RequestScopeLayer, RequestScopeService};
pub(crate) use sharing::Sharing;
pub(crate) use transfer::Transfer;
#[cfg(feature = "http")]
pub(crate) use unfinished::EndOfReport;
pub(crate) use unfinished::Unfinished;

use crate::support::{Nanos, OnDrop, Timestamp};

/// The context of the code that this thread is running.
///
/// Each value has its own cell, so that a layer writes only what it changes. `deadline` and
/// `timeout` are not adjacent: the compiler would read both with one wide load, which stalls the
/// processor just after two separate stores.
#[repr(C)]
struct Current {
    deadline: Cell<Timestamp>,
    mark: Cell<Mark>,
    /// The length of the nearest timeout.
    timeout: Cell<Nanos>,
    /// When the enclosing timeout layer began this call, while that layer's `Service::call` runs.
    /// Otherwise `NEVER`.
    outside: Cell<Timestamp>,
    /// How much earlier the deadline has been made, to leave time for fallbacks.
    reserved: Cell<Nanos>,
    has_scope: Cell<bool>,
    priority: Cell<Priority>,
    sharing: Cell<Sharing>,

    // `inside` and `has_report` carry facts from inner layers to outer ones. A layer clears them,
    // calls or polls the layer inside it, and then reads them.
    inside: Cell<Stacked>,
    has_report: Cell<bool>,

    /// How long the running code may outlive its caller, and the real deadline, which is hidden
    /// from such code.
    reprieve: Cell<Option<(Reprieve, Timestamp)>>,
}

/// The parts of the context that have destructors. In [`Current`] they would make every access
/// slower.
struct Handles {
    scope: RefCell<Option<RequestScope>>,
    /// The call that this pool thread is running.
    job: RefCell<Option<Arc<Queued>>>,
    report: RefCell<Report>,
    /// A part of the report that layers read only as a call is dropped or fails.
    unfinished: RefCell<Option<Unfinished>>,
}

thread_local! {
    static CURRENT: Current = const {
        Current {
            deadline: Cell::new(Timestamp::NEVER),
            timeout: Cell::new(Nanos::FOREVER),
            mark: Cell::new(Mark::NOBODY),
            outside: Cell::new(Timestamp::NEVER),
            reserved: Cell::new(Nanos::ZERO),
            has_scope: Cell::new(false),
            priority: Cell::new(Priority::Normal),
            sharing: Cell::new(Sharing::NONE),
            inside: Cell::new(Stacked::NONE),
            has_report: Cell::new(false),
            reprieve: Cell::new(None),
        }
    };
    static HANDLES: Handles = const {
        Handles {
            scope: RefCell::new(None),
            job: RefCell::new(None),
            report: RefCell::new(Report::EMPTY),
            unfinished: RefCell::new(None),
        }
    };
}

/// Runs `action`, unless the thread is ending and has dropped its handles. A call can still be
/// dropped then, with a runtime that another thread-local has kept.
#[inline]
fn with_handles<R: Default>(action: impl FnOnce(&Handles) -> R) -> R {
    HANDLES.try_with(action).unwrap_or_default()
}

/// Sets one cell until the result is dropped, also by a panic.
#[inline]
fn set_for_now<T: Copy>(cell: impl Fn(&Current) -> &Cell<T>, value: T) -> impl Sized {
    let outer = CURRENT.with(|current| cell(current).replace(value));
    OnDrop(move || CURRENT.with(|current| cell(current).set(outer)))
}

/// Which command's layers the running call has entered, so that it is counted only once. The
/// metrics define the bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark(pub(crate) u64);

impl Mark {
    pub(crate) const NOBODY: Self = Self(0);

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.with(|current| current.mark.get())
    }

    /// Makes this the current mark, until the result is dropped.
    #[inline]
    pub(crate) fn set(self) -> impl Sized {
        set_for_now(|current| &current.mark, self)
    }
}
