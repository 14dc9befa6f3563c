//! A call that keeps running in a task of its own when its caller drops it.
//!
//! A future cannot move once it has been polled, so the call is boxed from the start. The task is
//! spawned only if the call is dropped before it ends.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::FutureExt;
use pin_project_lite::pin_project;
use tracing::{Instrument, Span};

use super::remainder;
use crate::{
    context::{CallContext, Deadline, Report, Reprieve, Transfer},
    error::Knob,
    support::Timestamp,
};

pub(crate) struct Finishing<T>(Option<Pin<Box<dyn Finishable<Output = T>>>>);

/// When and for how long a call may outlive its caller, and what to name in the warning if it takes
/// longer.
#[derive(Clone)]
pub(crate) struct FinishTerms {
    pub(crate) reprieve: Reprieve,
    pub(crate) command: Option<Arc<str>>,
    /// The setting or method that allows more time.
    pub(crate) knob: Knob,
}

impl<T> Finishing<T> {
    /// `upload` tracks the request's body, if that is known to be still arriving. `why_failed`
    /// words a result that comes too late for its caller, if it is a failure.
    pub(crate) fn start<F>(
        terms: FinishTerms,
        upload: Option<Arc<Transfer>>,
        why_failed: fn(T) -> Option<String>,
        start: impl FnOnce() -> F,
    ) -> Self
    where
        F: Future<Output = T> + Send + 'static,
    {
        let _reprieve = terms.reprieve.enter();
        Self(Some(Box::pin(Supervised {
            future: start(),
            terms,
            why_failed,
            report: Report {
                queued: None,
                transfer: upload,
            },
            caller: None,
        })))
    }
}

impl<T> Future for Finishing<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let work = self.0.as_mut().expect("polled after completion");
        let output = ready!(work.as_mut().poll(cx));
        self.0 = None;
        Poll::Ready(output)
    }
}

impl<T> Drop for Finishing<T> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take() {
            work.go_on_alone();
        }
    }
}

trait Finishable: Future + Send {
    fn go_on_alone(self: Pin<Box<Self>>);
}

pin_project! {
    struct Supervised<F: Future> {
        #[pin]
        future: F,
        terms: FinishTerms,
        why_failed: fn(F::Output) -> Option<String>,
        report: Report,
        // The caller's context and span, saved during a poll because the drop may happen outside
        // them. `None` if the future has not been polled, or has panicked.
        caller: Option<(CallContext, Span)>,
    }
}

impl<F: Future> Future for Supervised<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let caller = this.caller.take();
        Report::clear();
        let reprieve = this.terms.reprieve.enter();
        let progress = this.future.poll(cx);
        drop(reprieve);
        if progress.is_pending() {
            this.report.listen();
            let (mut context, span) =
                caller.unwrap_or_else(|| (CallContext::current(), Span::current()));
            context.deadline = Deadline::current();
            *this.caller = Some((context, span));
        }
        progress
    }
}

impl<F: Future + Send + 'static> Finishable for Supervised<F> {
    #[cold]
    fn go_on_alone(self: Pin<Box<Self>>) {
        let Some((context, span)) = self.caller.clone() else {
            return;
        };
        let (now, terms) = (Timestamp::now(), self.terms.clone());
        let until = terms.reprieve.ends_at(now, context.deadline.at);
        // A call that waits for the rest of its request cannot finish, and would only hold a permit.
        let upload = self.report.transfer();
        let is_stalled = upload.is_some_and(|it| it.waiting_for_caller_since().is_some());
        if until > now && !is_stalled {
            let _span = span.enter();
            let (command, why_failed) = (terms.command.clone(), self.why_failed);
            let has_succeeded = move |result| {
                let failure = why_failed(result);
                tracing::debug!(
                    target: remainder::TARGET,
                    command = command.as_deref(),
                    failure,
                    "the call ended after its caller had gone",
                );
                failure.is_none()
            };
            let work = context.run(self.map(has_succeeded)).in_current_span();
            remainder::run(Box::pin(work), now, until, terms);
        }
    }
}
