//! The one body type that a stack sees inside every adapter.

mod idle;
mod read;
mod upload;

use std::{
    any::Any,
    fmt, mem,
    pin::Pin,
    sync::{Mutex, PoisonError},
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{future, stream};
use http::HeaderMap;
use http_body::{Body as HttpBody, Frame, SizeHint};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use tower::BoxError;

pub(super) use upload::Upload;

use crate::{context::refuse_copy, support::sync::lock};

type Stream = UnsyncBoxBody<Bytes, BoxError>;

/// The body of the requests and responses that a stack sees inside an adapter.
///
/// It is either wholly in memory or a live stream. Only the first can be copied: the cache and the
/// fallbacks never share or resend a stream, and a `clone` of one fails when it is read.
///
/// ```
/// use tower_hystrix::Body;
///
/// let body = Body::from("hello");
/// assert_eq!(body.clone().as_bytes(), Some(&b"hello"[..]));
/// ```
pub struct Body {
    /// What has been read and not yet passed on.
    data: Bytes,
    rest: Rest,
}

enum Rest {
    End {
        trailers: Option<Box<HeaderMap>>,
        /// Whether the length was known from the start. If not, the framing must not change.
        sized: bool,
    },
    /// The lock only makes it `Sync`.
    Stream(Mutex<Stream>),
}

impl Body {
    /// Wraps any other body, without reading it.
    pub fn new<B>(body: B) -> Self
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let mut body = body;
        if let Some(ours) = (&mut body as &mut dyn Any).downcast_mut::<Self>() {
            return mem::take(ours);
        }
        if body.is_end_stream() {
            return Self::empty();
        }
        Self {
            data: Bytes::new(),
            rest: Rest::stream(body),
        }
    }

    /// A body with no bytes.
    pub fn empty() -> Self {
        Bytes::new().into()
    }

    /// All of its bytes, unless it is a live stream.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        self.whole().map(|data| &**data)
    }

    /// Its trailers, if it has any and is not a live stream.
    pub fn trailers(&self) -> Option<&HeaderMap> {
        match &self.rest {
            Rest::End { trailers, .. } => trailers.as_deref(),
            Rest::Stream(_) => None,
        }
    }

    #[cfg(feature = "tonic")]
    pub(super) fn with_trailers(data: Bytes, trailers: HeaderMap) -> Self {
        Self {
            data,
            rest: Rest::End {
                trailers: Some(Box::new(trailers)),
                sized: false,
            },
        }
    }

    pub(super) fn whole(&self) -> Option<&Bytes> {
        matches!(self.rest, Rest::End { .. }).then_some(&self.data)
    }

    pub(super) fn is_live(&self) -> bool {
        self.whole().is_none()
    }

    /// Wraps what is still to come of a live body.
    fn map_stream<B>(&mut self, wrap: impl FnOnce(Stream) -> B)
    where
        B: HttpBody<Data = Bytes, Error = BoxError> + Send + 'static,
    {
        if let Rest::Stream(stream) = &mut self.rest {
            let stream = mem::take(&mut *lock(stream));
            self.rest = Rest::stream(wrap(stream));
        }
    }
}

impl Rest {
    fn stream<B>(body: B) -> Self
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self::Stream(Mutex::new(body.map_err(Into::into).boxed_unsync()))
    }

    fn failed(error: BoxError) -> Self {
        let frame = future::err::<Frame<Bytes>, _>(error);
        Self::stream(StreamBody::new(stream::once(frame)))
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut self.data)))));
        }
        match &mut self.rest {
            Rest::End { trailers, .. } => {
                Poll::Ready(trailers.take().map(|map| Ok(Frame::trailers(*map))))
            }
            Rest::Stream(stream) => {
                Pin::new(stream.get_mut().unwrap_or_else(PoisonError::into_inner)).poll_frame(cx)
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty()
            && match &self.rest {
                Rest::End { trailers, .. } => trailers.is_none(),
                Rest::Stream(stream) => lock(stream).is_end_stream(),
            }
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::End { sized: true, .. } => SizeHint::with_exact(0),
            Rest::End { .. } => SizeHint::new(),
            Rest::Stream(stream) => lock(stream).size_hint(),
        };
        let read = self.data.len() as u64;
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(read));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(read));
        }
        hint
    }
}

impl Clone for Body {
    fn clone(&self) -> Self {
        match &self.rest {
            Rest::End { trailers, sized } => Self {
                data: self.data.clone(),
                rest: Rest::End {
                    trailers: trailers.clone(),
                    sized: *sized,
                },
            },
            Rest::Stream(_) => {
                refuse_copy();
                Self {
                    data: Bytes::new(),
                    rest: Rest::failed("a streaming body cannot be copied".into()),
                }
            }
        }
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::empty()
    }
}

macro_rules! body_from {
    ($($source:ty),+) => {$(
        impl From<$source> for Body {
            fn from(data: $source) -> Self {
                Self {
                    data: data.into(),
                    rest: Rest::End { trailers: None, sized: true },
                }
            }
        }
    )+};
}

body_from!(Bytes, String, Vec<u8>, &'static str, &'static [u8]);

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body")
            .field("in_memory", &self.data.len())
            .field("live", &self.is_live())
            .finish()
    }
}
