//! Tells a call's [`Delivery`] of each write that leaves an adapter.

use std::{
    any::{Any, type_name},
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::{Empty, Full};
use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{body::Body, http::may_be_redirected};
use crate::{
    context::Delivery,
    error::{Error, find},
};

impl Delivery {
    /// The record to keep for a call whose `request` may be sent again. A read needs none.
    pub(crate) fn before_copying(request: &dyn Any) -> Option<Self> {
        fn method<B: 'static>(request: &dyn Any) -> Option<&Method> {
            request.downcast_ref().map(Request::<B>::method)
        }
        // These are the bodies that can be cloned, as a request must be to be sent again.
        let known = [
            method::<Body>,
            method::<Full<Bytes>>,
            method::<Empty<Bytes>>,
            method::<String>,
        ];
        match known.iter().find_map(|method| method(request)) {
            Some(method) if method.is_safe() => None,
            Some(method) if method.is_idempotent() => Some(Self::of_idempotent_write()),
            Some(_) => Some(Self::of_write(())),
            None => Some(Self::of_unknown_request()),
        }
    }
}

/// A request on its way to the real client or handler, of whichever type that takes.
pub(crate) trait Outgoing {
    fn method(&self) -> &Method;
    fn headers_mut(&mut self) -> &mut HeaderMap;
}

impl Outgoing for Request<Body> {
    #[inline]
    fn method(&self) -> &Method {
        self.method()
    }

    #[inline]
    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }
}

/// Wraps the real client or handler.
#[derive(Clone)]
pub(super) struct Sending<S> {
    inner: S,
    throttling_is_refusal: bool,
}

impl<S> Sending<S> {
    pub(super) fn new(inner: S, throttling_is_refusal: bool) -> Self {
        Self {
            inner,
            throttling_is_refusal,
        }
    }
}

impl<S, R: Outgoing, B> Service<R> for Sending<S>
where
    S: Service<R, Response = Response<B>, Error: Into<BoxError>>,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = SendingFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    #[inline(always)]
    fn call(&mut self, request: R) -> Self::Future {
        let method = request.method();
        let mut write = (!method.is_safe()).then(|| OutgoingWrite {
            is_idempotent: method.is_idempotent(),
            throttling_is_refusal: self.throttling_is_refusal,
            delivery: None,
        });
        let may_send = write.as_mut().is_none_or(OutgoingWrite::begin);
        // A closure would copy the request.
        let call = match may_send {
            true => Some(self.inner.call(request)),
            false => None,
        };
        SendingFuture { call, write }
    }
}

struct OutgoingWrite {
    is_idempotent: bool,
    throttling_is_refusal: bool,
    /// The record that has been told of it.
    delivery: Option<Delivery>,
}

impl OutgoingWrite {
    /// Tells the open record, unless one has been told. Returns whether the write may go on.
    fn begin(&mut self) -> bool {
        if self.delivery.is_some() {
            return true;
        }
        self.delivery = Delivery::current();
        (self.delivery.as_ref()).is_none_or(|delivery| delivery.begin_attempt(self.is_idempotent))
    }

    fn withdraw(&self) {
        if let Some(delivery) = &self.delivery {
            delivery.withdraw_attempt(self.is_idempotent);
        }
    }
}

pin_project! {
    pub(super) struct SendingFuture<F> {
        // `None` if the write must not be sent.
        #[pin]
        call: Option<F>,
        write: Option<OutgoingWrite>,
    }
}

impl<F, B, E> Future for SendingFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    E: Into<BoxError>,
{
    type Output = Result<Response<B>, BoxError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        // Behind a `Buffer`, `call` ran outside the call's context and found no record.
        let may_send = this.write.as_mut().is_none_or(OutgoingWrite::begin);
        let Some(call) = this.call.as_pin_mut().filter(|_| may_send) else {
            let reason = "a fallback has taken over the call that this write belongs to";
            return Poll::Ready(Err(Error::bad_request(reason).into()));
        };
        let result = ready!(call.poll(cx)).map_err(Into::into);
        if let Some(write) = this.write
            && match &result {
                Ok(response) => write.throttling_is_refusal && is_throttled_outright(response),
                Err(error) => proves_nothing_was_sent::<F>(error),
            }
        {
            write.withdraw();
        }
        Poll::Ready(result)
    }
}

/// Whether the request itself was throttled, and not one that a redirect led to. A gRPC status
/// counts only in the head, since one in the trailers may follow work that was done.
pub(super) fn is_throttled_outright<B>(response: &Response<B>) -> bool {
    const RESOURCE_EXHAUSTED: &str = "8";
    let code = response.headers().get("grpc-status");
    (response.status() == StatusCode::TOO_MANY_REQUESTS
        || code.is_some_and(|it| it == RESOURCE_EXHAUSTED))
        && !may_be_redirected(response)
}

/// Whether the future `F` failed to connect for the only request that it made.
///
/// A client that follows redirects or retries, as reqwest does, fails in the same way after a
/// server has acted. So only the futures of hyper-util's client and tonic's channel are believed.
/// They are known by name, since their types come with features that this crate does not need.
fn proves_nothing_was_sent<F>(error: &BoxError) -> bool {
    let future = type_name::<F>();
    #[cfg(feature = "tonic")]
    if future.starts_with("tonic::transport::channel::") {
        return find::<tonic::ConnectError>(&**error).is_some();
    }
    future.starts_with("hyper_util::client::legacy::")
        && find::<io::Error>(&**error)
            .is_some_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
}
