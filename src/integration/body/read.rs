//! Brings a stream into memory.

use std::{
    future::poll_fn,
    mem,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use bytes::{Bytes, BytesMut};
use http_body::{Body as _, Frame};
use tower::BoxError;

use super::{Body, Rest};

impl Body {
    /// Reads to the end, or until more than `limit` bytes are in memory.
    pub(crate) async fn read_ahead(&mut self, limit: usize) -> Result<(), BoxError> {
        let sized = self.size_hint().exact().is_some();
        let mut read = BytesMut::new();
        while self.is_live() && read.len() <= limit {
            if let Some(data) = poll_fn(|cx| self.poll_data(cx, sized)).await? {
                read.extend_from_slice(&data);
            }
        }
        read.extend_from_slice(&self.data);
        self.data = read.freeze();
        Ok(())
    }

    /// Finds out, without waiting, whether a stream is only one piece of memory in disguise.
    pub(crate) fn settle(&mut self) {
        let sized = self.size_hint().exact().is_some();
        let mut cx = Context::from_waker(Waker::noop());
        // Once for the piece and once for the end.
        for _ in 0..2 {
            if !self.is_live() {
                return;
            }
            let earlier = mem::take(&mut self.data);
            let mut data = Bytes::new();
            match self.poll_data(&mut cx, sized) {
                Poll::Ready(Ok(next)) => data = next.unwrap_or_default(),
                Poll::Ready(Err(error)) => self.rest = Rest::failed(error),
                Poll::Pending => {}
            }
            self.data = match (earlier.is_empty(), data.is_empty()) {
                (true, _) => data,
                (_, true) => earlier,
                _ => [earlier, data].concat().into(),
            };
            if self.data.is_empty() {
                return;
            }
        }
    }

    /// The next bytes of a live body, which stops being live when its stream ends.
    fn poll_data(
        &mut self,
        cx: &mut Context<'_>,
        sized: bool,
    ) -> Poll<Result<Option<Bytes>, BoxError>> {
        let frame = ready!(Pin::new(&mut *self).poll_frame(cx)).transpose()?;
        let (data, trailers) = match frame.map(Frame::into_data) {
            Some(Ok(data)) if !self.is_end_stream() => return Poll::Ready(Ok(Some(data))),
            Some(Ok(data)) => (Some(data), None),
            Some(Err(frame)) => (None, frame.into_trailers().ok().map(Box::new)),
            None => (None, None),
        };
        self.rest = Rest::End { trailers, sized };
        Poll::Ready(Ok(data))
    }
}
