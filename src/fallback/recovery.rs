//! The fallback's attempt at one error.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::future::{Either, FutureExt, Map};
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
    support::{Place, watch_for_panic},
};

/// A fallback's answer or its own error. It is wrapped in `Ok`, so that the timer leaves a declining
/// fallback's error as it is.
type Answer<F> = Map<F, fn(<F as Future>::Output) -> Result<<F as Future>::Output, Error>>;

pin_project! {
    pub(crate) struct Recovery<F: Future> {
        #[pin]
        answer: Option<Either<Answer<F>, Guarded<TimeLimit, Answer<F>>>>,
        // Only an async fallback has a time limit and a place.
        place: Option<Place>,
        original: Error,
        limits: Arc<Limits>,
        span: Span,
    }
}

impl<F: Future> Recovery<F> {
    /// Starts `answer`, or gives the error to report if it may not run.
    #[cold]
    pub(crate) fn start(
        limits: &Arc<Limits>,
        original: Error,
        is_async: bool,
        answer: impl FnOnce(Error) -> F,
    ) -> Result<Self, Error> {
        if original.kind() == ErrorKind::BadRequest {
            return Err(original);
        }
        if !limits.is_enabled() {
            limits.record(&original, Event::ExceptionThrown);
            return Err(original);
        }
        let place = match is_async.then(|| limits.acquire()).transpose() {
            Ok(place) => place,
            Err(refusal) => {
                let error = original.with_fallback_error(refusal);
                limits.record(&error, Event::FallbackRejection);
                return Err(error);
            }
        };
        let span = fallback_span(&original);
        let begin = || {
            span.in_scope(|| answer(original.clone()))
                .map(Ok as fn(_) -> _)
        };
        let limit = || TimeLimit {
            timeout: limits.timeout(),
            knob: limits.timeout_knob(),
            needs_time_to_start: false,
        };
        let answer = watch_for_panic!(
            match is_async {
                true => Either::Right(Guarded::start(limit(), |_| begin())),
                false => Either::Left(begin()),
            },
            limits.record(&original, Event::FallbackFailure)
        );
        Ok(Self {
            answer: Some(answer),
            original,
            limits: limits.clone(),
            place,
            span,
        })
    }
}

impl<F, Res> Future for Recovery<F>
where
    F: Future<Output = Result<Res, BoxError>>,
{
    type Output = Result<Res, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let (limits, original) = (&**this.limits, &*this.original);
        let answer = this.answer.as_mut().as_pin_mut();
        let answer = answer.expect("polled after completion");
        let mut on_panic = || {
            *this.place = None;
            limits.record(original, Event::FallbackFailure);
        };
        let progress = watch_for_panic!(this.span.in_scope(|| answer.poll(cx)), on_panic());
        // What a fallback's own calls wait for is not the failed call's.
        Report::clear();
        let answer = ready!(progress).and_then(|answer| answer.map_err(Error::from));
        this.answer.set(None);
        *this.place = None;
        Poll::Ready(match answer {
            Ok(response) => {
                limits.record(original, Event::FallbackSuccess);
                Ok(response)
            }
            Err(error) if error.is_clone_of(original) => {
                limits.record(original, Event::FallbackMissing);
                Err(error)
            }
            // "No such row" is an answer, and a truer one than the call's error.
            Err(error) if error.ending() == Ending::BadRequest => {
                limits.record(original, Event::FallbackSuccess);
                limits.record(original, Event::ExceptionThrown);
                Err(error)
            }
            Err(error) => {
                let error = original.clone().with_fallback_error(error);
                limits.record(&error, Event::FallbackFailure);
                Err(error)
            }
        })
    }
}
