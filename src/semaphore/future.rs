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
        wait: Option<Box<Wait>>,
    }
}

opaque_debug!(SemaphoreBulkheadFuture<S, Req> where S: Service<Req>);

struct Wait {
    waiter: Pin<Box<Timeout<Waiter>>>,
    permits: Striped<Permits>,
}

impl Wait {
    #[cold]
    fn begin(permits: &Striped<Permits>, max_wait: Option<Nanos>) -> Result<Box<Self>, Error> {
        let max_wait = max_wait.unwrap_or_else(|| permits.max_wait.get());
        let waiter = (max_wait > Nanos::ZERO)
            .then(|| Waiter::enqueue(permits))
            .flatten();
        let waiter = waiter.ok_or_else(|| permits.rejection())?;
        Ok(Box::new(Self {
            waiter: Box::pin(timeout(max_wait.into(), waiter)),
            permits: permits.clone(),
        }))
    }
}

impl<S, Req> SemaphoreBulkheadFuture<S, Req>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    #[inline(always)]
    pub(crate) fn start(
        permits: &Striped<Permits>,
        max_wait: Option<Nanos>,
        service: &mut S,
        request: Req,
    ) -> Self {
        let (permit, wait, call) =
            match Permit::try_acquire(permits).ok_or_else(|| Wait::begin(permits, max_wait)) {
                Ok(permit) => (permit, None, Dispatch::start(service, request)),
                Err(Ok(wait)) => (
                    Permit::NONE,
                    Some(wait),
                    Dispatch::queued(service.clone(), request),
                ),
                Err(Err(rejection)) => (Permit::NONE, None, Dispatch::failed(rejection)),
            };
        Self { call, permit, wait }
    }
}

impl<S, Req> Future for SemaphoreBulkheadFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(wait) = this.wait {
            match ready!(wait.waiter.as_mut().poll(cx)) {
                Ok(permit) => *this.permit = permit,
                Err(_) => this.call.set(Dispatch::failed(wait.permits.rejection())),
            }
            *this.wait = None;
        }
        let result = ready!(watch_for_panic!(
            this.call.poll(cx),
            *this.permit = Permit::NONE
        ));
        this.permit.finish(result.as_ref().err());
        Poll::Ready(result)
    }
}
