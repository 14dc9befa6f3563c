//! Moves a call's context to another thread.

use std::sync::Arc;

use tracing::{Dispatch, Span, dispatcher};

use super::{Deadline, Marker, RequestScope, Transfer};
use crate::{Error, ErrorKind, error::Reason, support::Timestamp};

pub(crate) struct Carried {
    scope: Option<RequestScope>,
    deadline: Deadline,
    captured_at: Timestamp,
    marker: Marker,
    transfer: Option<Arc<Transfer>>,
    span: Span,
}

impl Carried {
    pub(crate) fn capture() -> Self {
        let deadline = Deadline::current();
        Self {
            scope: RequestScope::current(),
            deadline,
            captured_at: if deadline.is_set() {
                Timestamp::now()
            } else {
                Timestamp::NEVER
            },
            marker: Marker::current(),
            transfer: Transfer::current(),
            span: Span::current(),
        }
    }

    /// The error for a call whose time has passed before it could begin.
    pub(crate) fn overdue(&self) -> Option<Error> {
        let (deadline, started) = (self.deadline, self.captured_at);
        let is_untimed = self.transfer.as_deref().is_some_and(Transfer::is_untimed);
        if !deadline.is_set() || is_untimed || Timestamp::now() < deadline.at {
            return None;
        }
        let had = (deadline.at - started).into();
        let error = Error::new(ErrorKind::Timeout, Reason::CallersDeadline { had });
        Some(if deadline.blames(started) {
            error
        } else {
            error.excused()
        })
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
