//! The one future of a call that has a fallback, be it a service's or a [`Run`](crate::command::Run)'s.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::BoxError;

use super::{
    Limits,
    recovery::{Recovery, recover_at_once},
};
use crate::{
    context::{Deadline, Delivery},
    error::Error,
    metrics::expect_fallback,
    support::{Nanos, Timestamp},
};

/// The most that is kept back for the caller to use a fallback's answer.
const MAX_CALLERS_RESERVE: Nanos = Nanos::from_millis(50);

/// The fallback that stands by for one call, whose response is a `T`.
pub(crate) trait Standby<T> {
    type Answer: Future<Output = Result<T, BoxError>>;
    /// Whether its answer can wait, and so needs a permit and a timeout.
    const IS_ASYNC: bool;

    fn limits(&self) -> &Limits;

    /// Whether it would have work to do if the call timed out.
    fn needs_time(&self) -> bool {
        Self::IS_ASYNC
    }

    /// The record to keep open around the call, if it must know whether a write was sent.
    fn delivery(&self) -> Option<&Delivery> {
        None
    }

    /// Sees a response that needed no fallback.
    fn observe(&mut self, _response: &T) {}

    /// Gives its limits, and what makes its answer. It is asked at most once.
    fn take(&mut self) -> (&Limits, impl FnOnce(&Error) -> Self::Answer);
}

pin_project! {
    /// `A` is the standby's answer.
    // An async block would hold `call` twice, and nested calls would double in size at each level.
    pub(crate) struct WithFallback<F, P, A> {
        #[pin]
        call: Option<F>,
        // Boxed, so that healthy calls do not carry its size.
        recovery: Option<Pin<Box<Recovery<A>>>>,
        standby: P,
        // The time that is kept back from the call. It is fixed when the call first sees a deadline.
        reserve: Option<Nanos>,
    }
}

impl<F, T, P> WithFallback<F, P, P::Answer>
where
    F: Future<Output = Result<T, Error>>,
    P: Standby<T>,
{
    /// For a call that does nothing until it is polled.
    #[inline]
    pub(crate) fn new(call: F, standby: P) -> Self {
        Self {
            call: Some(call),
            recovery: None,
            standby,
            reserve: None,
        }
    }

    /// For a call that begins in `begin`.
    #[inline]
    pub(super) fn start(standby: P, begin: impl FnOnce() -> F) -> Self {
        let mut reserve = None;
        Self {
            call: stand_by(&standby, &mut reserve, || Some(begin())),
            recovery: None,
            standby,
            reserve,
        }
    }

    pub(crate) fn standby(&self) -> &P {
        &self.standby
    }
}

impl<F, T, P, A> Future for WithFallback<F, P, A>
where
    F: Future<Output = Result<T, Error>>,
    P: Standby<T, Answer = A>,
    A: Future<Output = Result<T, BoxError>>,
{
    type Output = Result<T, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(call) = this.call.as_mut().as_pin_mut() {
            let progress = stand_by(this.standby, this.reserve, || call.poll(cx));
            let error = match ready!(progress) {
                Ok(response) => {
                    this.standby.observe(&response);
                    return Poll::Ready(Ok(response));
                }
                Err(error) => error,
            };
            // Whatever the failed call still holds is freed before the fallback starts.
            this.call.set(None);
            let is_write = this.standby.delivery().is_some_and(Delivery::is_write);
            let (limits, answer) = this.standby.take();
            if !P::IS_ASYNC {
                return Poll::Ready(recover_at_once(limits, error, answer));
            }
            *this.recovery = Some(Recovery::start(limits, error, is_write, answer)?);
        }
        let recovery = this.recovery.as_mut().expect("polled after completion");
        let result = ready!(recovery.as_mut().poll(this.standby.limits(), cx));
        *this.recovery = None;
        Poll::Ready(result)
    }
}

/// Runs one step of a call, under a deadline that leaves its fallback some time.
#[inline(always)]
fn stand_by<T, R>(
    standby: &impl Standby<T>,
    reserve: &mut Option<Nanos>,
    step: impl FnOnce() -> R,
) -> R {
    let (limits, deadline) = (standby.limits(), Deadline::current());
    let _earlier = deadline.is_set().then(|| {
        let keep_back = || time_to_keep_back(deadline.at, limits, standby.needs_time());
        deadline.set_less(*reserve.get_or_insert_with(keep_back))
    });
    let _mark = limits.command().map(expect_fallback);
    let _delivery = standby.delivery().map(Delivery::enter);
    step()
}

/// An answer at the very deadline would time out a caller that has anything left to await.
fn time_to_keep_back(deadline: Timestamp, limits: &Limits, needs_time: bool) -> Nanos {
    if !limits.is_enabled() {
        return Nanos::ZERO;
    }
    let left = (deadline - Timestamp::now()).max(Nanos::ZERO);
    let for_caller = (left / 10).min(MAX_CALLERS_RESERVE);
    match needs_time {
        true => (left / 4).min(limits.timeout()).max(for_caller),
        false => for_caller,
    }
}
