//! Moves a call's context to another thread.

use std::sync::Arc;

use tracing::{Dispatch, Span, dispatcher};

use super::{Deadline, Marker, RequestScope, Transfer};

pub(crate) struct Carried {
    scope: Option<RequestScope>,
    deadline: Deadline,
    marker: Marker,
    transfer: Option<Arc<Transfer>>,
    span: Span,
}

impl Carried {
    pub(crate) fn capture() -> Self {
        Self {
            scope: RequestScope::current(),
            deadline: Deadline::current(),
            marker: Marker::current(),
            transfer: Transfer::current(),
            span: Span::current(),
        }
    }

    /// Runs `work` in the captured context, and leaves none of it behind.
    pub(crate) fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        // The span's subscriber may be the default on the caller's thread only.
        let subscriber: Option<Dispatch> = self
            .span
            .with_subscriber(|(_, subscriber)| subscriber.clone());
        let _subscriber = subscriber.as_ref().map(dispatcher::set_default);
        let _span = self.span.entered();
        let work = || Transfer::enter(self.transfer, work);
        let work = || RequestScope::enter(self.scope, work);
        // An answer from a fallback on this thread needs time to get back.
        self.deadline
            .with_headroom()
            .enter(|| self.marker.enter(work))
    }
}
