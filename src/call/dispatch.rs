//! One call to an inner service, readiness included.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use pin_project_lite::pin_project;
use tokio::task::coop;
use tower::{BoxError, Service};

use super::{When, check_deadline};
use crate::error::Error;

pin_project! {
    /// Waits until an inner service is ready, calls that same instance, and turns its error into an
    /// `Error`.
    #[project = DispatchProj]
    pub(crate) enum Dispatch<S, Req>
    where
        S: Service<Req>,
    {
        Called { #[pin] future: S::Future },
        // Boxed, or each layer's future would have room for a whole request.
        Waiting { waiting: Option<Box<Waiting<S, Req>>> },
        Failed { error: Option<Error> },
    }
}

pub(crate) struct Waiting<S, Req> {
    service: S,
    request: Req,
    has_queued: bool,
}

impl<S, Req> Waiting<S, Req> {
    #[cold]
    fn boxed(service: S, request: Req, has_queued: bool) -> Box<Self> {
        Box::new(Self {
            service,
            request,
            has_queued,
        })
    }
}

impl<S, Req> Dispatch<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    /// Calls `service` now if it is ready, so that the usual call clones nothing.
    #[inline]
    pub(crate) fn start(service: &mut S, request: Req) -> Self
    where
        S: Clone,
    {
        match service.poll_ready(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(())) => Self::Called {
                future: service.call(request),
            },
            Poll::Ready(Err(error)) => Self::failed(Error::flatten(error)),
            // The instance that was polled may hold a place in a queue, so it goes with the call.
            Poll::Pending => Self::queued(mem::replace(service, service.clone()), request),
        }
    }

    /// The work of a guarded call.
    #[inline]
    pub(crate) fn on(when: When, service: &mut S, request: Req) -> Self
    where
        S: Clone,
    {
        match when {
            When::Now => Self::start(service, request),
            When::Later => Self::queued(service.clone(), request),
        }
    }

    /// Does not touch `service` before the first poll.
    pub(crate) fn deferred(service: S, request: Req) -> Self {
        let waiting = Some(Waiting::boxed(service, request, false));
        Self::Waiting { waiting }
    }

    /// Like `deferred`, for a call that waits in a queue. It is not made if its time runs out
    /// first.
    // Inlined, so that the compiler can build the usual case in place.
    #[inline]
    fn queued(service: S, request: Req) -> Self {
        let waiting = Some(Waiting::boxed(service, request, true));
        Self::Waiting { waiting }
    }

    #[inline]
    fn failed(error: Error) -> Self {
        Self::Failed { error: Some(error) }
    }

    #[cold]
    fn poll_uncalled(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if let DispatchProj::Waiting { waiting } = self.as_mut().project() {
            let call = waiting.as_mut().expect("polled after a panic");
            let readiness = call.service.poll_ready(cx);
            call.has_queued |= readiness.is_pending();
            let readiness = ready!(readiness).map_err(Error::flatten);
            let Waiting {
                mut service,
                request,
                has_queued,
            } = *waiting.take().expect("checked above");
            // A timeout polls once more as it expires. If the call ahead has just timed out too,
            // the service is ready now, but this call has no time left.
            let has_time = || {
                if has_queued { check_deadline() } else { Ok(()) }
            };
            let next = match readiness.and_then(|()| has_time()) {
                Ok(()) => Self::Called {
                    future: service.call(request),
                },
                Err(error) => Self::failed(error),
            };
            self.set(next);
        }
        let DispatchProj::Failed { error } = self.project() else {
            return Poll::Ready(Ok(()));
        };
        // A caller that is refused again and again must still let other tasks run.
        ready!(coop::poll_proceed(cx)).made_progress();
        Poll::Ready(Err(error.take().expect("polled after completion")))
    }
}

impl<S, Req> Future for Dispatch<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if !matches!(*self, Self::Called { .. }) {
            ready!(self.as_mut().poll_uncalled(cx))?;
        }
        match self.project() {
            DispatchProj::Called { future } => future.poll(cx).map_err(Error::flatten),
            _ => unreachable!("called above"),
        }
    }
}
