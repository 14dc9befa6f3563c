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

/// Marks a status that came in a later poll than the last read of the request. It is the handler's
/// own, and not tonic's failure to decode that request.
#[derive(Clone)]
pub(super) struct FromHandler;

#[derive(Clone)]
pub(super) struct Handler<S>(pub(super) S);

impl<S, B> Service<Request<Body>> for Handler<S>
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
        let was_read = Arc::<AtomicBool>::default();
        let request = request.map(|body| {
            let was_read = was_read.clone();
            tonic::body::Body::new(Noted { body, was_read })
        });
        let call = self.0.call(request);
        HandlerFuture { call, was_read }
    }
}

pin_project! {
    pub(super) struct HandlerFuture<F> {
        #[pin]
        call: F,
        // Whether the request's body was read during the current poll.
        was_read: Arc<AtomicBool>,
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
        this.was_read.store(false, Relaxed);
        let mut response = match ready!(this.call.poll(cx)) {
            Ok(response) => response.map(Body::new),
            Err(error) => status_of(error.into())?.into_http(),
        };
        if !this.was_read.load(Relaxed) && response.headers().contains_key(STATUS) {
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

/// A request body that notes each read. It never claims to have ended, so that tonic reads even an
/// empty one.
struct Noted {
    body: Body,
    was_read: Arc<AtomicBool>,
}

impl HttpBody for Noted {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        self.was_read.store(true, Relaxed);
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
