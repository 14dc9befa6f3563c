//! An attempt whose commands only observe. It goes out and comes back as an exempt call does, and
//! is only watched.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body as HttpBody, SizeHint};
use tower::{BoxError, Service, ServiceExt};

use super::{Outcome, attempt::Attempt, read_ahead::STREAM_GAP};
use crate::{
    integration::body::{Body, NextFrame, Stream},
    support::{AtomicNanos, Nanos, Timestamp},
};

impl Attempt {
    /// Must be polled under [`enter`](Self::enter).
    pub(super) async fn observe<S, B>(&self, service: S, request: Request<Body>) -> Outcome
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>>,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let answer = service.oneshot(request).await;
        let response = answer.map_err(|error| self.classify_error(error.into(), None))?;
        let mut response = response.map(Body::new);
        // A pause between messages would have ended the reading ahead, and not the call.
        if self.must_read_ahead(&response) && self.options.protocol.shape(&response).is_none() {
            let transfer = self.transfer.get_or_init(Arc::default);
            response.body_mut().map_stream(|stream| Timed {
                stream,
                waited: transfer.body_wait.get_or_init(Arc::default).clone(),
                waiting_since: None,
                before_first_data: None,
                room: Some(self.options.read_ahead_limit),
            });
        }
        match self.conclude(&mut response, None) {
            None => Ok(response),
            Some(ending) => Err(self.failed(ending, response)),
        }
    }
}

/// Adds up a reader's waits for a response, for as long as it would have been read ahead.
struct Timed {
    stream: Stream,
    waited: Arc<AtomicNanos>,
    waiting_since: Option<Timestamp>,
    before_first_data: Option<Nanos>,
    /// How many more bytes would have been read ahead. `None` once it would have been handed on.
    room: Option<usize>,
}

impl Timed {
    fn end_wait(&mut self) -> Nanos {
        if let Some(since) = self.waiting_since.take() {
            (self.waited).raise_to(self.waited.get() + (Timestamp::now() - since));
        }
        self.waited.get()
    }
}

impl Drop for Timed {
    fn drop(&mut self) {
        self.end_wait();
    }
}

impl HttpBody for Timed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let progress = Pin::new(&mut self.stream).poll_frame(cx);
        let Some(room) = self.room else {
            return progress;
        };
        let Poll::Ready(frame) = &progress else {
            self.waiting_since.get_or_insert_with(Timestamp::now);
            return progress;
        };
        let waited = self.end_wait();
        if let Some(data) = frame.as_ref().and_then(|it| it.as_ref().ok()?.data_ref()) {
            let keeps_coming = waited - *self.before_first_data.get_or_insert(waited) >= STREAM_GAP;
            self.room = room.checked_sub(data.len()).filter(|_| !keeps_coming);
        }
        progress
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.stream.size_hint()
    }
}
