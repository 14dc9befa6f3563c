//! The one body type that a stack sees inside every adapter.

mod budget;
mod read;
mod shared;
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

use self::{budget::Charge, shared::Reader};
use crate::support::{copy, sync::lock};

pub(super) type Stream = UnsyncBoxBody<Bytes, BoxError>;
pub(super) type NextFrame = Option<Result<Frame<Bytes>, BoxError>>;

/// The body of the requests and responses that a stack sees inside an adapter.
///
/// It is either wholly in memory or a live stream. The cache, the fallbacks and the retry policy
/// only ever copy the first. A `clone` of a stream shares it: each reads all of it, as long as it
/// stays within 64 MiB of the one that is furthest ahead.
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
    /// Counts `data` among the memory that is read ahead. A clone shares the data, and has none.
    charge: Charge,
    rest: Rest,
    /// Whether the length was known from the start. If not, the framing must not change.
    is_sized: bool,
    /// It was a stream, and turned out to have no bytes. hyper would frame it differently if it said
    /// so before it is read.
    hides_end: bool,
}

enum Rest {
    End(Option<Box<HeaderMap>>),
    /// The lock makes it `Sync`, and lets `clone` begin to share it.
    Live(Mutex<Live>),
}

enum Live {
    Own(Stream),
    Shared(Box<Reader>),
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
        let is_sized = body.size_hint().exact().is_some();
        let rest = if body.is_end_stream() {
            Rest::End(None)
        } else {
            Rest::live(body)
        };
        Self::of(Bytes::new(), rest, is_sized)
    }

    #[inline]
    fn of(data: Bytes, rest: Rest, is_sized: bool) -> Self {
        Self {
            data,
            charge: Charge::default(),
            rest,
            is_sized,
            hides_end: false,
        }
    }

    /// A body with no bytes.
    #[inline]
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
            Rest::End(trailers) => trailers.as_deref(),
            Rest::Live(_) => None,
        }
    }

    /// A body in memory that does not tell its length.
    pub(super) fn without_length(data: Bytes, trailers: Option<HeaderMap>) -> Self {
        Self::of(data, Rest::End(trailers.map(Box::new)), false)
    }

    #[inline]
    pub(super) fn whole(&self) -> Option<&Bytes> {
        matches!(self.rest, Rest::End(_)).then_some(&self.data)
    }

    #[inline]
    pub(super) fn is_live(&self) -> bool {
        self.whole().is_none()
    }

    /// What has been read of it so far.
    pub(super) fn in_memory(&self) -> &[u8] {
        &self.data
    }

    /// Whether it is a clone of a stream that it can no longer read whole.
    #[inline]
    pub(super) fn is_doomed(&self) -> bool {
        let Rest::Live(live) = &self.rest else {
            return false;
        };
        matches!(&*lock(live), Live::Shared(reader) if reader.is_doomed())
    }

    /// Wraps what is still to come of a live body.
    pub(super) fn map_stream<B>(&mut self, wrap: impl FnOnce(Stream) -> B)
    where
        B: HttpBody<Data = Bytes, Error = BoxError> + Send + 'static,
    {
        if let Rest::Live(live) = &mut self.rest {
            let live = live.get_mut().unwrap_or_else(PoisonError::into_inner);
            let stream = match live.take() {
                Live::Own(stream) => stream,
                Live::Shared(reader) => reader.boxed_unsync(),
            };
            *live = Live::Own(wrap(stream).boxed_unsync());
        }
    }
}

impl Rest {
    fn live<B>(body: B) -> Self
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self::Live(Mutex::new(Live::Own(
            body.map_err(unwrap_error).boxed_unsync(),
        )))
    }

    fn failed(error: BoxError) -> Self {
        let frame = future::err::<Frame<Bytes>, _>(error);
        Self::live(StreamBody::new(stream::once(frame)))
    }
}

/// axum wraps a body's error at each conversion, and looks only two deep for its length limit's.
fn unwrap_error(error: impl Into<BoxError>) -> BoxError {
    let error = error.into();
    #[cfg(feature = "axum")]
    let error = error
        .downcast()
        .map_or_else(|other| other, |it: Box<axum::Error>| it.into_inner());
    error
}

impl Live {
    fn take(&mut self) -> Self {
        mem::replace(self, Self::Own(Stream::default()))
    }

    fn body(&mut self) -> &mut (dyn HttpBody<Data = Bytes, Error = BoxError> + Unpin) {
        match self {
            Self::Own(stream) => stream,
            Self::Shared(reader) => reader,
        }
    }

    fn share(&mut self) -> Self {
        let reader = match self.take() {
            Self::Own(stream) => Box::new(Reader::of(stream)),
            Self::Shared(reader) => reader,
        };
        *self = Self::Shared(reader.clone());
        Self::Shared(reader)
    }
}

impl Rest {
    /// It takes no lock, as having `&mut` is enough.
    fn stream(&mut self) -> Option<&mut (dyn HttpBody<Data = Bytes, Error = BoxError> + Unpin)> {
        match self {
            Self::End(_) => None,
            Self::Live(live) => Some(
                live.get_mut()
                    .unwrap_or_else(PoisonError::into_inner)
                    .body(),
            ),
        }
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        match self {
            Self::End(trailers) => {
                Poll::Ready(trailers.take().map(|map| Ok(Frame::trailers(*map))))
            }
            Self::Live(live) => {
                let live = live.get_mut().unwrap_or_else(PoisonError::into_inner);
                Pin::new(live.body()).poll_frame(cx)
            }
        }
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match self {
            Self::End(trailers) => trailers.is_none(),
            Self::Live(live) => lock(live).body().is_end_stream(),
        }
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = BoxError;

    #[inline]
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        if !self.data.is_empty() {
            self.charge = Charge::default();
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut self.data)))));
        }
        self.hides_end = false;
        self.rest.poll_frame(cx)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && !self.hides_end && self.rest.is_end_stream()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        let read = self.data.len() as u64;
        match &self.rest {
            Rest::End(_) if self.is_sized => SizeHint::with_exact(read),
            Rest::End(_) => plus(SizeHint::new(), read),
            Rest::Live(live) => plus(lock(live).body().size_hint(), read),
        }
    }
}

fn plus(rest: SizeHint, bytes: u64) -> SizeHint {
    let mut hint = SizeHint::new();
    hint.set_lower(rest.lower().saturating_add(bytes));
    if let Some(upper) = rest.upper() {
        hint.set_upper(upper.saturating_add(bytes));
    }
    hint
}

impl Clone for Body {
    fn clone(&self) -> Self {
        let rest = match &self.rest {
            Rest::End(trailers) => Rest::End(trailers.clone()),
            // This crate's layers clone through `support::copy`. They get a failed body and go
            // without a copy, since sharing would keep the stream's bytes in memory.
            Rest::Live(_) if copy::refuse() => {
                let gone = Rest::failed("a streaming body cannot be copied".into());
                return Self::of(Bytes::new(), gone, false);
            }
            Rest::Live(live) => Rest::Live(Mutex::new(lock(live).share())),
        };
        Self {
            data: self.data.clone(),
            charge: Charge::default(),
            rest,
            ..*self
        }
    }
}

impl Default for Body {
    #[inline]
    fn default() -> Self {
        Self::empty()
    }
}

macro_rules! body_from {
    ($($source:ty),+) => {$(
        impl From<$source> for Body {
            #[inline]
            fn from(data: $source) -> Self {
                Self::of(data.into(), Rest::End(None), true)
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
