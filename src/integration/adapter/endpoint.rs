//! The bottom of the user's stack.

use std::{future::poll_fn, pin::pin, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service, ServiceExt};

use super::{BoxedCall, Options, attempt::Attempt};
use crate::{
    error::Error,
    integration::body::Body,
    support::{always_ready, opaque_debug},
};

/// The service at the bottom of an adapter's stack. It calls the real client or handler, reads
/// ahead, and turns a failing response into an [`Error`].
#[derive(Clone)]
pub struct Endpoint(Arc<dyn Call>);

opaque_debug!(Endpoint);

/// An inner service, without its type.
trait Call: Send + Sync {
    fn guarded(&self, request: Request<Body>) -> BoxedCall;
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
    fn guarded(&self, mut request: Request<Body>) -> BoxedCall {
        let mut service = self.service.clone();
        let attempt = Attempt::new(self.options.clone(), &mut request);
        // All else waits for the first poll: a bulkhead may yet refuse an upload, and behind a
        // `Buffer`, `call` sees no deadline.
        Box::pin(async move {
            let mut work = pin!(async {
                let mut notes = None;
                let answer = async {
                    poll_fn(|cx| service.poll_ready(cx))
                        .await
                        .map_err(Into::into)?;
                    notes = attempt.prepare(&mut request);
                    let call = service.call(request);
                    call.await
                        .map(|it| it.map(Body::of_response))
                        .map_err(Into::into)
                };
                let mut answer = answer.await;
                if let Ok(response) = &mut answer
                    && attempt.must_read_ahead(response)
                    && let Err(error) = attempt.read_ahead(response).await
                {
                    answer = Err(error);
                }
                attempt.conclude(answer, notes)
            });
            poll_fn(|cx| attempt.enter(|| work.as_mut().poll(cx))).await
        })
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
        Self(Arc::new(Inner { service, options }))
    }

    /// Calls the inner service as if there were no adapter.
    pub(super) fn bypass(&self, request: Request<Body>) -> BoxedCall {
        self.0.bypass(request)
    }
}

impl Service<Request<Body>> for Endpoint {
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxedCall;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.0.guarded(request)
    }
}
