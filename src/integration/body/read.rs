//! Brings a stream into memory.

use std::{
    future::poll_fn,
    mem,
    task::{Context, Poll, ready},
};
#[cfg(any(feature = "axum", feature = "tonic", feature = "reqwest"))]
use std::{pin::Pin, task::Waker};

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use http_body::{Body as HttpBody, Frame};
use tokio::task::unconstrained;
use tower::BoxError;

use super::{Body, Charge, Rest};

impl Body {
    /// Like [`new`](Self::new), but axum's usual body, one piece of memory, is taken with no box.
    #[inline]
    pub(crate) fn of_response<B>(body: B) -> Self
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        #[cfg(feature = "axum")]
        let mut body = body;
        #[cfg(feature = "axum")]
        if let Some(axum) = (&mut body as &mut dyn std::any::Any).downcast_mut::<axum::body::Body>()
            && axum.size_hint().exact().is_some_and(|length| length > 0)
            && let Poll::Ready(Some(first)) =
                Pin::new(&mut *axum).poll_frame(&mut Context::from_waker(Waker::noop()))
        {
            return match first.map(Frame::into_data) {
                Ok(Ok(data)) if axum.is_end_stream() => data.into(),
                Ok(Ok(data)) => Self::of(data, Rest::live(body), true),
                Ok(Err(frame)) => Self::without_length(Bytes::new(), frame.into_trailers().ok()),
                Err(error) => Self::of(Bytes::new(), Rest::failed(error.into_inner()), false),
            };
        }
        Self::new(body)
    }

    /// Like [`of_response`](Self::of_response), for a body that is to be read ahead up to `limit`.
    /// Those of tonic and reqwest need no box if they are ready.
    #[inline]
    pub(crate) fn read_ready<B>(mut body: B, limit: usize) -> Self
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let _any = &mut body as &mut dyn std::any::Any;
        #[cfg(feature = "tonic")]
        if let Some(tonic) = _any.downcast_mut::<tonic::body::Body>() {
            return Self::read_unboxed(mem::take(tonic), limit);
        }
        #[cfg(feature = "reqwest")]
        if let Some(reqwest) = _any.downcast_mut::<reqwest::Body>() {
            return Self::read_unboxed(mem::take(reqwest), limit);
        }
        let _ = limit;
        Self::of_response(body)
    }

    #[cfg(any(feature = "tonic", feature = "reqwest"))]
    fn read_unboxed<B>(mut stream: B, limit: usize) -> Self
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
    {
        let is_sized = stream.size_hint().exact().is_some();
        let mut body = Self::of(Bytes::new(), Rest::End(None), is_sized);
        let mut has_ended = stream.is_end_stream();
        while !has_ended {
            let cx = &mut Context::from_waker(Waker::noop());
            let next = (body.has_room(limit)).then(|| Pin::new(&mut stream).poll_frame(cx));
            body.rest = match next.map(|next| next.map(Option::transpose)) {
                Some(Poll::Ready(Ok(frame))) => {
                    has_ended = body.take_in(frame, stream.is_end_stream());
                    continue;
                }
                Some(Poll::Ready(Err(error))) => Rest::failed(error.into()),
                Some(Poll::Pending) | None => Rest::live(stream),
            };
            break;
        }
        body
    }

    /// Reads what is ready, without waiting. Many bodies that look like streams are one piece in
    /// memory, and stop being live here.
    pub(crate) fn settle(&mut self) {
        // Once for the piece and once for the end.
        for _ in 0..2 {
            // With the task's cooperative budget spent, a piece that is ready would seem not to be.
            let read = |body: &mut Self| {
                unconstrained(poll_fn(|cx| body.poll_more_or_keep_error(cx))).now_or_never()
            };
            if !self.is_live() || read(self) != Some(true) {
                return;
            }
        }
    }

    /// Whether there is more to read, and room for it within `limit` and in the process.
    pub(crate) fn may_read_ahead(&self, limit: usize) -> bool {
        self.is_live() && self.has_room(limit)
    }

    fn has_room(&self, limit: usize) -> bool {
        self.data.len() <= limit && self.charge.may_grow()
    }

    /// Takes its bytes, if they are all that there is to it.
    #[cfg(feature = "reqwest")]
    pub(crate) fn take_plain_bytes(&mut self) -> Option<Bytes> {
        let is_plain = self.is_sized && matches!(self.rest, Rest::End(None));
        is_plain.then(|| mem::take(&mut self.data))
    }

    /// Whether it counts among the memory that is read ahead, until it is read or dropped.
    #[cfg(feature = "reqwest")]
    pub(crate) fn is_charged(&self) -> bool {
        !self.charge.is_zero()
    }

    /// Reads one more frame of a live body, which stops being live when its stream ends.
    pub(crate) fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        let frame = ready!(self.rest.poll_frame(cx)).transpose()?;
        let is_last = self.rest.stream().is_none_or(|it| it.is_end_stream());
        self.take_in(frame, is_last);
        Poll::Ready(Ok(()))
    }

    /// Adds what a read of its stream gave. Returns whether that was the end.
    #[inline]
    fn take_in(&mut self, frame: Option<Frame<Bytes>>, is_last: bool) -> bool {
        let trailers = match frame.map(Frame::into_data) {
            Some(Ok(data)) => {
                self.append(data);
                if !is_last {
                    return false;
                }
                None
            }
            Some(Err(frame)) => frame.into_trailers().ok().map(Box::new),
            None => None,
        };
        (self.rest, self.hides_end) = (Rest::End(trailers), self.data.is_empty());
        true
    }

    /// Like `poll_more`, but an error gives `false`, and is kept for the body's next reader.
    pub(crate) fn poll_more_or_keep_error(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let result = ready!(self.poll_more(cx));
        Poll::Ready(
            result
                .map_err(|error| self.rest = Rest::failed(error))
                .is_ok(),
        )
    }

    fn append(&mut self, more: Bytes) {
        if self.data.is_empty() {
            self.charge = Charge::of(more.len());
            self.data = more;
        } else {
            // This copies only the first piece: after that the buffer is ours alone.
            let mut all = BytesMut::from(mem::take(&mut self.data));
            all.extend_from_slice(&more);
            self.charge = Charge::of(all.capacity());
            self.data = all.freeze();
        }
    }
}
