//! The fallback's attempt at one error.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::BoxError;

use super::Limits;
use crate::{
    call::Timer,
    context::Report,
    error::Error,
    judge::ErrorKind,
    metrics::Event,
    support::{Place, watch_for_panic},
};

pin_project! {
    pub(crate) struct Recovery<F> {
        #[pin]
        answer: Option<F>,
        // Only an async fallback has these two.
        #[pin]
        timer: Option<Timer>,
        place: Option<Place>,
        original: Error,
        limits: Arc<Limits>,
    }
}

impl<F> Recovery<F> {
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
                limits.record(&original, Event::FallbackRejection);
                return Err(original.with_fallback_error(refusal));
            }
        };
        let timer = is_async.then(|| Timer::start(limits.timeout(), limits.timeout_knob()));
        // With no time left, it may still answer at once.
        let _context = timer.as_ref().map(Timer::before_call);
        let answer = watch_for_panic!(
            answer(original.clone()),
            limits.record(&original, Event::FallbackFailure)
        );
        Ok(Self {
            answer: Some(answer),
            original,
            limits: limits.clone(),
            timer,
            place,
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
        let mut poll = |cx: &mut Context<'_>| {
            let answer = this.answer.as_mut().as_pin_mut();
            let progress = answer.expect("polled after completion").poll(cx);
            // What a fallback's own calls wait for is not the failed call's.
            Report::clear();
            // Wrapped, so that the timer leaves a declining fallback's error as it is.
            progress.map(|answer| Ok(answer.map_err(Error::from)))
        };
        let mut on_panic = || {
            *this.place = None;
            limits.record(original, Event::FallbackFailure);
        };
        let progress = watch_for_panic!(
            match this.timer.as_pin_mut() {
                Some(timer) => timer.poll(cx, poll),
                None => poll(cx),
            },
            on_panic()
        );
        let answer = ready!(progress).flatten();
        this.answer.set(None);
        *this.place = None;
        let (event, result) = match answer {
            Ok(response) => (Event::FallbackSuccess, Ok(response)),
            Err(error) if error.is_clone_of(original) => (Event::FallbackMissing, Err(error)),
            Err(error) => (
                Event::FallbackFailure,
                Err(original.clone().with_fallback_error(error)),
            ),
        };
        limits.record(original, event);
        Poll::Ready(result)
    }
}
