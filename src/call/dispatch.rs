//! One call to an inner service, readiness included.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use pin_project_lite::pin_project;
use tokio::task::coop;
use tower::{BoxError, Service};

use super::admission::check_deadline;
use crate::error::Error;

pin_project! {
    /// Waits for an inner service, calls the instance that became ready, and flattens its error.
    #[project = DispatchProj]
    pub(crate) enum Dispatch<S, Req>
    where
        S: Service<Req>,
    {
        Called { #[pin] future: S::Future },
        Waiting { service: S, request: Option<Req>, has_queued: bool },
        Failed { error: Option<Error> },
    }
}

impl<S, Req> Dispatch<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    /// Calls `service` now if it is ready, so that the usual call clones nothing.
    #[inline(always)]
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

    /// Does not touch `service` before the first poll.
    pub(crate) fn deferred(service: S, request: Req) -> Self {
        Self::Waiting {
            service,
            request: Some(request),
            has_queued: false,
        }
    }

    /// The same, for a call that waits its turn. It is not made if its time runs out first.
    pub(crate) fn queued(service: S, request: Req) -> Self {
        Self::Waiting {
            service,
            request: Some(request),
            has_queued: true,
        }
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self::Failed { error: Some(error) }
    }

    /// Calls the service if it has become ready, and does not poll the call.
    #[cold]
    pub(crate) fn poll_called(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Err(error) = ready!(self.as_mut().try_call(cx)) {
            self.set(Self::failed(error));
        }
        Poll::Ready(())
    }

    #[cold]
    fn poll_uncalled(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.as_mut().poll_called(cx));
        let DispatchProj::Failed { error } = self.project() else {
            return Poll::Ready(Ok(()));
        };
        // A caller that is refused again and again must still let other tasks run.
        ready!(coop::poll_proceed(cx)).made_progress();
        Poll::Ready(Err(error.take().expect("polled after completion")))
    }

    fn try_call(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let future = match self.as_mut().project() {
            DispatchProj::Called { .. } | DispatchProj::Failed { .. } => {
                return Poll::Ready(Ok(()));
            }
            DispatchProj::Waiting {
                service,
                request,
                has_queued,
            } => {
                let readiness = service.poll_ready(cx);
                *has_queued |= readiness.is_pending();
                ready!(readiness).map_err(Error::flatten)?;
                // A timeout polls once more as it expires, and the call ahead has just left.
                if *has_queued {
                    check_deadline()?;
                }
                service.call(request.take().expect("polled after a panic"))
            }
        };
        self.set(Self::Called { future });
        Poll::Ready(Ok(()))
    }
}

impl<S: Service<Req>, Req> Dispatch<S, Req> {
    /// Drops the call.
    #[inline]
    pub(crate) fn end(mut self: Pin<&mut Self>) {
        self.set(Self::Failed { error: None });
    }
}

impl<S, Req> Future for Dispatch<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline(always)]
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
