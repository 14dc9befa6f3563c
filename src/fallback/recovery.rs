//! The fallback's attempt at one error.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep_until};
use tower::BoxError;

use super::{Limits, limits::Permit};
use crate::{
    Error, ErrorKind,
    context::{Deadline, with_expired_deadline},
    error::Reason,
    metrics::Event,
    settings::table,
    support::{Nanos, Timestamp, watch_for_panic},
};

pin_project! {
    pub(crate) struct Recovery<F> {
        #[pin]
        answer: Option<F>,
        original: Error,
        limits: Arc<Limits>,
        bounds: Option<Bounds>,
    }
}

/// What holds an async fallback.
struct Bounds {
    _permit: Permit,
    timeout: Nanos,
    deadline: Deadline,
    sleep: Pin<Box<Sleep>>,
}

impl Bounds {
    fn new(permit: Permit, timeout: Nanos) -> Self {
        let now = Timestamp::now();
        Self {
            _permit: permit,
            timeout,
            deadline: Deadline::starting(now, timeout),
            sleep: Box::pin(sleep_until((now + timeout).to_instant())),
        }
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
        let bounds = match is_async.then(|| limits.acquire()).transpose() {
            Ok(permit) => permit.map(|permit| Bounds::new(permit, limits.timeout())),
            Err(refusal) => {
                limits.record(&original, Event::FallbackRejection);
                return Err(original.with_fallback_error(refusal));
            }
        };
        let _deadline = bounds.as_ref().map(|bounds| bounds.deadline.set());
        let answer = watch_for_panic!(
            answer(original.clone()),
            limits.record(&original, Event::FallbackFailure)
        );
        Ok(Self {
            answer: Some(answer),
            original,
            limits: limits.clone(),
            bounds,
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
        let _deadline = this.bounds.as_ref().map(|bounds| bounds.deadline.set());
        let answer = this.answer.as_mut().as_pin_mut();
        let answer = answer.expect("polled after completion");
        let mut on_panic = || {
            *this.bounds = None;
            limits.record(original, Event::FallbackFailure);
        };
        let answer = match watch_for_panic!(answer.poll(cx), on_panic()) {
            Poll::Ready(answer) => answer.map_err(Error::from),
            Poll::Pending => {
                let Some(Bounds {
                    timeout,
                    deadline,
                    sleep,
                    ..
                }) = this.bounds
                else {
                    return Poll::Pending;
                };
                ready!(Pin::new(&mut tokio::task::unconstrained(sleep)).poll(cx));
                with_expired_deadline(Some(*deadline), || this.answer.set(None));
                let reason = Reason::TimedOut {
                    after: (*timeout).into(),
                    setting: &table::FALLBACK_TIMEOUT,
                    advice: None,
                };
                Err(Error::new(ErrorKind::Timeout, reason))
            }
        };
        *this.bounds = None;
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
