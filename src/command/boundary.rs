//! The bottom of a command's layers, where the user's own code begins.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use crate::{
    Error,
    context::{Marker, Parts},
    metrics::Recorder,
    support::{Dispatch, Lease, Striped, always_ready, opaque_debug, watch_for_panic},
};

/// Counts the calls that are running, and makes a nested command's error a plain failure.
#[derive(Clone, Debug)]
pub struct Boundary<S> {
    pub(super) inner: S,
    pub(super) recorder: Striped<Recorder>,
    /// The layers that it is the bottom of.
    pub(super) parts: Parts,
}

impl<S, Req> Service<Req> for Boundary<S>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = BoundaryFuture<S, Req>;

    always_ready!();

    #[inline(always)]
    fn call(&mut self, request: Req) -> Self::Future {
        let running = self
            .parts
            .overlaps(Parts::BULKHEAD)
            .then(|| Running::new(self.recorder.lease()));
        // Below all of a command's layers, any call to it is a new one.
        let marker = (self.parts == Parts::GUARDS).then_some(Marker::NONE);
        let _marker = marker.map(Marker::set);
        BoundaryFuture {
            call: Dispatch::start(&mut self.inner, request),
            running,
            marker,
        }
    }
}

pin_project! {
    /// The future of a [`Boundary`] service.
    pub struct BoundaryFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        call: Dispatch<S, Req>,
        running: Option<Running>,
        marker: Option<Marker>,
    }
}

opaque_debug!(BoundaryFuture<S, Req> where S: Service<Req>);

impl<S, Req> Future for BoundaryFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let _marker = this.marker.map(Marker::set);
        let result = ready!(watch_for_panic!(this.call.poll(cx), *this.running = None));
        *this.running = None;
        Poll::Ready(result.map_err(Error::into_outer))
    }
}

struct Running(Lease<Recorder>);

impl Running {
    #[inline]
    fn new(recorder: Lease<Recorder>) -> Self {
        recorder.concurrency.enter();
        Self(recorder)
    }
}

impl Drop for Running {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.concurrency.leave();
    }
}
