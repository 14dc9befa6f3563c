//! The bottom of the user's stack.

use std::{future::poll_fn, pin::pin, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{AdapterFuture, Handler, Options, call::Call};
use crate::{
    Error,
    context::Transfer,
    integration::Body,
    support::{always_ready, opaque_debug},
};

/// The service at the bottom of an adapter's stack. It calls the real client or handler, reads
/// ahead, and turns a failing response into an [`Error`].
#[derive(Clone)]
pub struct Endpoint(Handler);

opaque_debug!(Endpoint);

impl Endpoint {
    pub(super) fn new<S, B>(options: Arc<Options>, inner: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |mut request| {
            let (options, inner) = (options.clone(), inner.clone());
            // All of it waits for the first poll: behind a `Buffer`, `call` sees no deadline.
            Box::pin(Transfer::around(None, async move {
                let call = Call::begin(options, request.extensions_mut().remove());
                let outcome = {
                    let mut work = pin!(call.fetch(inner, request));
                    poll_fn(|cx| call.deadline_in_force().enter(|| work.as_mut().poll(cx))).await
                };
                call.judge(outcome)
            }))
        }))
    }
}

impl Service<Request<Body>> for Endpoint {
    type Response = Response<Body>;
    type Error = Error;
    type Future = AdapterFuture<Response<Body>>;

    always_ready!();

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        (self.0)(request)
    }
}
