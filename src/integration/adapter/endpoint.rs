//! The inner end of an adapter, between the user's stack and the real client or handler.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::Either;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service, ServiceExt};

use super::{BoxedCall, Options, Outcome, attempt::Attempt, boxed, handling};
use crate::{
    call::Finishing,
    error::Error,
    integration::body::Body,
    support::{always_ready, opaque_debug},
};

/// The service at the bottom of an adapter's stack. It calls the real client or handler, reads
/// ahead, and turns a failing response into an [`Error`].
#[derive(Clone)]
pub struct Endpoint(Arc<dyn ErasedService>);

opaque_debug!(Endpoint);

/// An inner service, without its type.
pub(super) trait ErasedService: Send + Sync {
    fn guarded(&self, request: Request<Body>) -> Either<BoxedCall, Finishing<Outcome>>;
    fn bypass(&self, request: Request<Body>) -> BoxedCall;
}

pub(super) struct InnerService<S> {
    pub(super) service: S,
    pub(super) options: Arc<Options>,
}

impl<S, B> ErasedService for InnerService<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError, Future: Send>,
    S: Clone + Send + Sync + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    fn guarded(&self, mut request: Request<Body>) -> Either<BoxedCall, Finishing<Outcome>> {
        let service = self.service.clone();
        let attempt = Attempt::new(self.options.clone(), None, &mut request);
        if attempt.is_observed {
            return Either::Left(Box::pin(async move {
                let mut work = pin!(attempt.observe(service, request));
                poll_fn(|cx| {
                    let _entered = attempt.enter();
                    work.as_mut().poll(cx)
                })
                .await
            }));
        }
        match handling::start(attempt, service, &mut Some(request)) {
            Either::Left(call) => Either::Left(boxed(|| call)),
            Either::Right(call) => Either::Right(call),
        }
    }

    fn bypass(&self, request: Request<Body>) -> BoxedCall {
        let call = self.service.clone().oneshot(request);
        Box::pin(async move {
            let response = call.await.map_err(Error::from)?;
            Ok(response.map(Body::new))
        })
    }
}

impl Endpoint {
    pub(super) fn new<S, B>(options: Arc<Options>, service: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>, Error = BoxError, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self::of(InnerService { service, options })
    }

    pub(super) fn of(call: impl ErasedService + 'static) -> Self {
        Self(Arc::new(call))
    }

    /// Calls the inner service as if there were no adapter.
    pub(super) fn bypass(&self, request: Request<Body>) -> BoxedCall {
        self.0.bypass(request)
    }
}

impl Service<Request<Body>> for Endpoint {
    type Response = Response<Body>;
    type Error = Error;
    type Future = EndpointFuture;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Request<Body>) -> Self::Future {
        EndpointFuture(self.0.guarded(request))
    }
}

/// The future of an [`Endpoint`].
#[must_use = "a future does nothing until it is awaited"]
pub struct EndpointFuture(Either<BoxedCall, Finishing<Outcome>>);

opaque_debug!(EndpointFuture);

impl EndpointFuture {
    pub(super) fn boxed(call: impl Future<Output = Outcome> + Send + 'static) -> Self {
        Self(Either::Left(Box::pin(call)))
    }

    pub(super) fn finishing(call: Finishing<Outcome>) -> Self {
        Self(Either::Right(call))
    }

    pub(super) fn into_boxed(self) -> BoxedCall {
        match self.0 {
            Either::Left(call) => call,
            Either::Right(call) => Box::pin(call),
        }
    }
}

impl Future for EndpointFuture {
    type Output = Outcome;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        Pin::new(&mut self.0).poll(cx)
    }
}
