use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::time::{Timeout, timeout};
use tower::{BoxError, Service};

use super::permits::{Permit, Permits, Waiter};
use crate::{
    Error,
    support::{Dispatch, Nanos, Striped, opaque_debug, watch_for_panic},
};

pin_project! {
    /// The future of a [`SemaphoreBulkhead`](crate::types::SemaphoreBulkhead) service.
    pub struct SemaphoreBulkheadFuture<S, Req>
    where
        S: Service<Req>,
    {
        // Before the permit, so that the work is dropped before its place is given away.
        #[pin]
        call: Dispatch<S, Req>,
        permit: Permit,
        wait: Option<Wait>,
    }
}

opaque_debug!(SemaphoreBulkheadFuture<S, Req> where S: Service<Req>);

struct Wait {
    waiter: Pin<Box<Timeout<Waiter>>>,
    permits: Striped<Permits>,
}

impl<S, Req> SemaphoreBulkheadFuture<S, Req>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    #[inline]
    pub(crate) fn start(permits: &Striped<Permits>, service: &mut S, request: Req) -> Self {
        match Permit::try_acquire(permits) {
            Some(permit) => Self {
                call: Dispatch::start(service, request),
                permit,
                wait: None,
            },
            None => Self::wait_or_reject(permits, service, request),
        }
    }

    #[cold]
    fn wait_or_reject(permits: &Striped<Permits>, service: &S, request: Req) -> Self {
        let max_wait = permits.max_wait.get();
        let Some(waiter) = (max_wait > Nanos::ZERO)
            .then(|| Waiter::enqueue(permits))
            .flatten()
        else {
            return Self {
                call: Dispatch::failed(permits.rejection()),
                permit: Permit::NONE,
                wait: None,
            };
        };
        let waiter = Box::pin(timeout(max_wait.into(), waiter));
        Self {
            call: Dispatch::deferred(service.clone(), request),
            permit: Permit::NONE,
            wait: Some(Wait {
                waiter,
                permits: permits.clone(),
            }),
        }
    }
}

impl<S, Req> Future for SemaphoreBulkheadFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(wait) = this.wait {
            match ready!(wait.waiter.as_mut().poll(cx)) {
                Ok(permit) => *this.permit = permit,
                Err(_) => this.call.set(Dispatch::failed(wait.permits.rejection())),
            }
            *this.wait = None;
        }
        let result = ready!(watch_for_panic(
            || this.call.poll(cx),
            || *this.permit = Permit::NONE
        ));
        this.permit.finish(result.as_ref().err());
        Poll::Ready(result)
    }
}
