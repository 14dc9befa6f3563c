//! Calls a tonic service from under a server's stack.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body as HttpBody, SizeHint};
use pin_project_lite::pin_project;
use tonic::Status;
use tower::{BoxError, Service, load_shed::error::Overloaded};

use super::wire::STATUS;
use crate::{
    error::{Error, Reason},
    integration::body::{Body, NextFrame},
    judge::Ending,
};

/// Marks a status that came after the request had been read to its end. tonic stops reading at a
/// message that it cannot decode, so such a status is not about the request.
#[derive(Clone)]
pub(super) struct FromHandler;

#[derive(Clone)]
pub(super) struct MarkedHandler<S>(pub(super) S);

impl<S, B> Service<Request<Body>> for MarkedHandler<S>
where
    S: Service<Request<tonic::body::Body>, Response = Response<B>, Error: Into<BoxError>>,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = HandlerFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let has_ended = Arc::<AtomicBool>::default();
        let request = request.map(|body| {
            let has_ended = has_ended.clone();
            tonic::body::Body::new(Noted { body, has_ended })
        });
        let call = self.0.call(request);
        HandlerFuture { call, has_ended }
    }
}

pin_project! {
    pub(super) struct HandlerFuture<F> {
        #[pin]
        call: F,
        // Whether the request's body has been read to its end.
        has_ended: Arc<AtomicBool>,
    }
}

impl<F, B, E> Future for HandlerFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    E: Into<BoxError>,
{
    type Output = Result<Response<Body>, BoxError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut response = match ready!(this.call.poll(cx)) {
            Ok(response) => response.map(Body::new),
            Err(error) => status_of(error.into())?.into_http(),
        };
        if this.has_ended.load(Relaxed) && response.headers().contains_key(STATUS) {
            response.extensions_mut().insert(FromHandler);
        }
        Poll::Ready(Ok(response))
    }
}

/// The status that tonic would answer a middleware's error with.
fn status_of(error: BoxError) -> Result<Status, BoxError> {
    if error.is::<Overloaded>() {
        return Ok(Error::of(Ending::RefusedFurtherIn, Reason::source(error)).into());
    }
    Status::try_from_error(error)
}

/// A request body that notes its end. It never claims to have ended, so that tonic reads even an
/// empty one.
struct Noted {
    body: Body,
    has_ended: Arc<AtomicBool>,
}

impl HttpBody for Noted {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if !matches!(&frame, Some(Ok(frame)) if frame.is_data()) {
            self.has_ended.store(true, Relaxed);
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
