//! Watches the caller's request body, to tell the caller's time from the dependency's.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker, ready},
};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use http_body::{Body as HttpBody, SizeHint};
use tower::BoxError;

use super::{Body, NextFrame, Stream};
use crate::{context::Transfer, support::Timestamp};

impl Body {
    pub(crate) fn watch_upload(&mut self, transfer: &Arc<Transfer>) {
        let relay = Arc::new(Relay {
            transfer: transfer.clone(),
            reader: AtomicWaker::new(),
        });
        self.map_stream(|stream| Watched {
            stream,
            waker: relay.clone().into(),
            relay,
            has_ended: false,
        });
    }
}

struct Watched {
    stream: Stream,
    relay: Arc<Relay>,
    waker: Waker,
    /// Once its response has gone out, hyper leaves an HTTP/1 body open after its last frame.
    has_ended: bool,
}

/// A waker that notes when the caller's bytes arrive. The wait for the caller ends then, and not
/// when the dependency gets round to reading them.
struct Relay {
    transfer: Arc<Transfer>,
    reader: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.transfer.upload_woke();
        self.reader.wake();
    }
}

impl HttpBody for Watched {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let Self {
            stream,
            relay,
            waker,
            has_ended,
        } = self.get_mut();
        if *has_ended {
            return Poll::Ready(None);
        }
        relay.reader.register(cx.waker());
        relay.transfer.await_upload(Timestamp::now());
        let frame = ready!(Pin::new(&mut *stream).poll_frame(&mut Context::from_waker(waker)));
        let data = frame.as_ref().and_then(|it| it.as_ref().ok()?.data_ref());
        let is_broken = matches!(frame, Some(Err(_)));
        relay
            .transfer
            .upload_moved(data.map_or(0, Bytes::len), is_broken);
        if data.is_none() || stream.is_end_stream() {
            relay.transfer.end_upload();
            *has_ended = !is_broken;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.stream.size_hint()
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.relay.transfer.upload_woke();
        self.relay.transfer.end_upload();
    }
}
