//! Ends a download that stalls after its call has returned.

use std::{
    error::Error as StdError,
    fmt, io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};
use tower::BoxError;

use super::{Body, Stream};

impl Body {
    pub(crate) fn limit_idle_time(&mut self, timeout: Duration) {
        self.map_stream(|stream| Idle {
            stream,
            timeout,
            sleep: None,
        });
    }
}

pin_project! {
    struct Idle {
        stream: Stream,
        timeout: Duration,
        // Set only while a read is waiting, so a slow reader is never cut off.
        #[pin]
        sleep: Option<Sleep>,
    }
}

impl HttpBody for Idle {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let mut this = self.project();
        if let Poll::Ready(frame) = Pin::new(this.stream).poll_frame(cx) {
            this.sleep.set(None);
            return Poll::Ready(frame);
        }
        if this.sleep.is_none() {
            this.sleep.set(Some(sleep(*this.timeout)));
        }
        ready!(this.sleep.as_pin_mut().expect("set above").poll(cx));
        // reqwest's `is_timeout` looks for this kind.
        let error = io::Error::new(io::ErrorKind::TimedOut, Stalled::after(*this.timeout));
        Poll::Ready(Some(Err(error.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.stream.size_hint()
    }
}

#[derive(Debug)]
struct Stalled {
    message: String,
    /// tonic takes a call's code from the chain of sources.
    #[cfg(feature = "tonic")]
    status: tonic::Status,
}

impl Stalled {
    fn after(timeout: Duration) -> Self {
        let message = format!(
            "the response body sent nothing for {timeout:?}; raise the adapter's `idle_timeout`, \
             or declare the call with `server_streaming`"
        );
        Self {
            #[cfg(feature = "tonic")]
            status: tonic::Status::deadline_exceeded(&message),
            message,
        }
    }
}

impl fmt::Display for Stalled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Stalled {
    #[cfg(feature = "tonic")]
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.status)
    }
}
