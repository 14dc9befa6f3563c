//! What travels with a call without being part of its request.
//!
//! A [`CallContext`] holds the call's deadline, its [`Priority`] and its [`RequestScope`]. Nested
//! calls inherit it. A spawned task does not, until you hand it over with [`CallContext::run`].

// The context is kept in the thread. A future sets it while it polls the future inside it, and
// afterwards reads the `Report` that the inner one has left.

mod call_context;
mod deadline;
mod hooks;
mod priority;
mod report;
mod reprieve;
mod scope;
mod scope_layer;
mod transfer;
mod unfinished;

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

pub use call_context::{CallContext, InContext};
pub use deadline::time_left;
pub(crate) use deadline::{Deadline, Stacked};
pub(crate) use hooks::TaskLocals;
pub use priority::{Priority, WithPriority};
pub use report::is_cancelled;
pub(crate) use report::{Queued, Report};
pub(crate) use reprieve::Reprieve;
pub use scope::{RequestScope, Scoped};
pub use scope_layer::{RequestScopeLayer, RequestScopeService};
pub(crate) use transfer::Transfer;
pub(crate) use unfinished::{EndOfReport, Unfinished};

use crate::support::{Nanos, OnDrop, Timestamp};

/// A cell for each word, so that a layer writes only what it changes. The first and third are
/// kept apart: one wide load of two words that were just stored would stall the processor.
#[repr(C)]
struct Current {
    deadline: Cell<Timestamp>,
    counting: Cell<Counting>,
    /// The length of the nearest timeout.
    timeout: Cell<Nanos>,
    /// When the timeout just outside began, while its `Service::call` runs. Otherwise `NEVER`.
    outside: Cell<Timestamp>,
    /// How far fallbacks have brought the deadline forward.
    reserved: Cell<Nanos>,
    has_scope: Cell<bool>,
    priority: Cell<Priority>,

    // These go outward: a layer clears them, calls or polls the next, and reads them.
    inside: Cell<Stacked>,
    has_report: Cell<bool>,

    /// That of the running code, with the deadline that it may have hidden.
    reprieve: Cell<Option<(Reprieve, Timestamp)>>,
}

/// The parts that have destructors. Those would make every access to [`Current`] dearer.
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
            counting: Cell::new(Counting::NOBODY),
            outside: Cell::new(Timestamp::NEVER),
            reserved: Cell::new(Nanos::ZERO),
            has_scope: Cell::new(false),
            priority: Cell::new(Priority::Normal),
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

/// Sets one cell until the guard is dropped, also by a panic.
#[inline]
fn set_for_now<T: Copy>(cell: impl Fn(&Current) -> &Cell<T>, value: T) -> impl Sized {
    let outer = CURRENT.with(|current| cell(current).replace(value));
    OnDrop(move || CURRENT.with(|current| cell(current).set(outer)))
}

/// Who counts the running call. Only the metrics know what the bits mean.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counting(pub(crate) u64);

impl Counting {
    pub(crate) const NOBODY: Self = Self(0);

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.with(|current| current.counting.get())
    }

    /// Holds until the guard is dropped.
    #[inline]
    pub(crate) fn set(self) -> impl Sized {
        set_for_now(|current| &current.counting, self)
    }
}
