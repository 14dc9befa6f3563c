//! The fallback's attempt at one error.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::FutureExt;
use pin_project_lite::pin_project;
use tower::BoxError;
use tracing::Span;

use super::Limits;
use crate::{
    call::{Guarded, TimeLimit},
    context::Report,
    error::Error,
    judge::{Ending, ErrorKind},
    metrics::{Event, fallback_span},
    support::{Place, Timestamp, watch_for_panic},
};

/// Runs a fallback whose answer is ready as soon as it is made.
pub(super) fn recover_at_once<A, T>(
    limits: &Limits,
    original: Error,
    answer: impl FnOnce(&Error) -> A,
) -> Result<T, Error>
where
    A: Future<Output = Result<T, BoxError>>,
{
    let original = check_allowed(limits, original)?;
    let answer = watch_for_panic!(
        fallback_span(&original).in_scope(|| answer(&original).now_or_never()),
        limits.record(&original, Event::FallbackFailure)
    );
    let answer = answer.expect("only an async fallback can wait");
    // An outage must be cheap. A call that was refused was counted a moment ago.
    let now = original.counted_at().filter(|_| !original.was_sent());
    conclude(limits, &original, answer.map_err(Error::from), now)
}

pin_project! {
    /// An async fallback at work.
    pub(super) struct Recovery<A> {
        #[pin]
        answer: Guarded<TimeLimit, Unjudged<A>>,
        place: Option<Place>,
        original: Error,
        is_write: bool,
        span: Span,
    }
}

impl<A: Future<Output = Result<T, BoxError>>, T> Recovery<A> {
    /// Starts `answer`, or gives the error to report if it may not run.
    #[cold]
    pub(super) fn start(
        limits: &Limits,
        original: Error,
        is_write: bool,
        answer: impl FnOnce(&Error) -> A,
    ) -> Result<Pin<Box<Self>>, Error> {
        let original = check_allowed(limits, original)?;
        let place = limits.acquire().map_err(|refusal| {
            let error = original.clone().with_fallback_error(refusal);
            limits.record(&error, Event::FallbackRejection);
            error
        })?;
        let limit = TimeLimit {
            timeout: limits.timeout(),
            knob: limits.timeout_knob(),
            needs_time_to_start: false,
        };
        let span = fallback_span(&original);
        let begin = |_| Unjudged {
            answer: span.in_scope(|| answer(&original)),
        };
        let answer = watch_for_panic!(
            Guarded::start(limit, begin),
            limits.record(&original, Event::FallbackFailure)
        );
        Ok(Box::pin(Self {
            answer,
            place: Some(place),
            original,
            is_write,
            span,
        }))
    }

    pub(super) fn poll(
        self: Pin<&mut Self>,
        limits: &Limits,
        cx: &mut Context<'_>,
    ) -> Poll<Result<T, Error>> {
        let this = self.project();
        let progress = watch_for_panic!(this.span.in_scope(|| this.answer.poll(cx)), {
            *this.place = None;
            limits.record(this.original, Event::FallbackFailure);
        });
        let answer = ready!(progress).and_then(|answer| answer.map_err(Error::from));
        let result = conclude(limits, this.original, answer, None);
        Poll::Ready(result.map_err(|error| match error.fallback_error() {
            // The fallback may have carried out the write, so its caller must not hear "refused".
            Some(second) if *this.is_write && error.reads_as_refusal() && second.was_sent() => {
                second.clone()
            }
            _ => error,
        }))
    }
}

pin_project! {
    /// Gives a fallback's result as a success, so that the timer leaves its error as it is.
    struct Unjudged<A> {
        #[pin]
        answer: A,
    }
}

impl<A: Future> Future for Unjudged<A> {
    type Output = Result<A::Output, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let progress = self.project().answer.poll(cx);
        // What a fallback's own calls wait for is not the failed call's.
        Report::clear();
        progress.map(Ok)
    }
}

/// Gives `original` back as an `Err` if it gets no fallback.
fn check_allowed(limits: &Limits, original: Error) -> Result<Error, Error> {
    if original.kind() == ErrorKind::BadRequest {
        return Err(original);
    }
    if !limits.is_enabled() {
        limits.record(&original, Event::ExceptionThrown);
        return Err(original);
    }
    Ok(original)
}

/// Counts the fallback's `answer`, and gives what the caller gets. `now` is `None` if not known.
fn conclude<T>(
    limits: &Limits,
    original: &Error,
    answer: Result<T, Error>,
    now: Option<Timestamp>,
) -> Result<T, Error> {
    let record = |error: &Error, event| limits.record_at(error, event, now);
    match answer {
        Ok(_) => record(original, Event::FallbackSuccess),
        Err(ref error) if error.is_clone_of(original) => record(original, Event::FallbackMissing),
        // "No such row" is an answer, and a truer one than the call's error.
        Err(ref error) if error.ending() == Ending::BadRequest => {
            record(original, Event::FallbackSuccess);
            record(original, Event::ExceptionThrown);
        }
        Err(error) => {
            let error = original.clone().with_fallback_error(error);
            record(&error, Event::FallbackFailure);
            return Err(error);
        }
    }
    answer
}
