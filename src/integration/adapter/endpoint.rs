//! The inner end of an adapter, between the user's stack and the real client or handler.

use std::{
    future::{poll_fn, ready},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use futures_util::future::Either;
use http::{Request, Response};
use http_body::Body as HttpBody;
use pin_project_lite::pin_project;
use tower::{BoxError, Service, ServiceExt};

use super::{BoxedCall, Options, Outcome, attempt::Attempt, deadline::KeptToAsked};
use crate::{
    call::Finishing,
    error::Error,
    integration::body::Body,
    metrics::why_failed,
    support::{always_ready, opaque_debug},
};

/// The service at the bottom of an adapter's stack. It calls the real client or handler, reads
/// ahead, and turns a failing response into an [`Error`].
#[derive(Clone)]
pub struct Endpoint(Arc<dyn Call>);

opaque_debug!(Endpoint);

/// An inner service, without its type.
pub(super) trait Call: Send + Sync {
    fn guarded(&self, request: Request<Body>) -> Either<BoxedCall, Finishing<Outcome>>;
    fn bypass(&self, request: Request<Body>) -> BoxedCall;
}

struct Inner<S> {
    service: S,
    options: Arc<Options>,
}

impl<S, B> Call for Inner<S>
where
    S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    fn guarded(&self, mut request: Request<Body>) -> Either<BoxedCall, Finishing<Outcome>> {
        let mut service = self.service.clone();
        let attempt = Attempt::new(self.options.clone(), &mut request);
        if attempt.is_plain_handling()
            && let Poll::Ready(readiness) =
                service.poll_ready(&mut Context::from_waker(Waker::noop()))
        {
            if let Err(error) = readiness {
                return Either::Left(Box::pin(ready(attempt.conclude(Err(error.into()), None))));
            }
            let terms = self.options.terms(&request);
            let asked = attempt.handlers_deadline(terms.is_some());
            let start = || Handling {
                call: KeptToAsked::new(asked, || service.call(request)),
                attempt,
            };
            return match terms {
                None => Either::Left(Box::pin(start())),
                Some(terms) => Either::Right(Finishing::start(terms, None, why_failed, start)),
            };
        }
        if attempt.is_observed {
            return Either::Left(Box::pin(async move {
                let mut work = pin!(attempt.observe(service, request));
                poll_fn(|cx| attempt.enter(|| work.as_mut().poll(cx))).await
            }));
        }
        // The attempt begins at the first poll, because behind a `Buffer`, `call` runs without the
        // caller's deadline.
        Either::Left(Box::pin(async move {
            let mut work = pin!(attempt.make(service, request));
            poll_fn(|cx| attempt.enter(|| work.as_mut().poll(cx))).await
        }))
    }

    fn bypass(&self, request: Request<Body>) -> BoxedCall {
        let call = self.service.clone().oneshot(request);
        Box::pin(async move {
            let response = call.await.map_err(|error| Error::from(error.into()))?;
            Ok(response.map(Body::new))
        })
    }
}

impl Endpoint {
    pub(super) fn new<S, B>(options: Arc<Options>, service: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self::of(Inner { service, options })
    }

    pub(super) fn of(call: impl Call + 'static) -> Self {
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

pin_project! {
    /// A server's usual attempt, which has nothing to wait for but its handler.
    struct Handling<F> {
        #[pin]
        call: F,
        attempt: Attempt,
    }
}

impl<F, B> Future for Handling<F>
where
    F: Future<Output = Result<Response<B>, BoxError>>,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Output = Outcome;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        let this = self.project();
        this.attempt.enter(|| {
            this.call.poll(cx).map(|answer| {
                let answer = answer.map(|response| response.map(Body::of_response));
                this.attempt.conclude(answer, None)
            })
        })
    }
}
