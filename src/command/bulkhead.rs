//! Sends each of a command's calls to its semaphore or its pool.

use std::{
    pin::Pin,
    sync::atomic::Ordering,
    task::{Context, Poll},
};

use futures_util::future::Either;
use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::Command;
use crate::{
    error::Error,
    semaphore::SemaphoreBulkheadFuture,
    support::{always_ready, opaque_debug},
    thread_pool::ThreadPoolBulkheadFuture,
};

/// Whichever bulkhead a command's settings name as each call begins.
#[derive(Clone, Debug)]
pub struct Bulkhead<S> {
    pub(super) inner: S,
    pub(super) command: Command,
}

impl<S, Req> Service<Req> for Bulkhead<S>
where
    S: Service<Req> + Clone + Send + 'static,
    S::Response: Send + 'static,
    S::Error: Into<BoxError>,
    Req: Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = BulkheadFuture<S, Req>;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let Self { inner, command } = self;
        let chosen = if command.0.uses_pool.load(Ordering::Acquire) {
            Either::Right(ThreadPoolBulkheadFuture::start(
                &command.pool(),
                inner,
                request,
            ))
        } else {
            Either::Left(SemaphoreBulkheadFuture::start(
                &command.0.permits,
                None,
                inner,
                request,
            ))
        };
        BulkheadFuture { chosen }
    }
}

pin_project! {
    /// The future of a [`Bulkhead`] service.
    pub struct BulkheadFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        chosen: Either<SemaphoreBulkheadFuture<S, Req>, ThreadPoolBulkheadFuture<S::Response>>,
    }
}

opaque_debug!(BulkheadFuture<S, Req> where S: Service<Req>);

impl<S, Req> Future for BulkheadFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().chosen.poll(cx)
    }
}
