//! Lets the clones of a live body each read all of it.

use std::{
    collections::VecDeque,
    error::Error as StdError,
    fmt, mem,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Wake, Waker, ready},
};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as HttpBody, Frame, SizeHint};
use tower::BoxError;

use super::{NextFrame, Stream, plus};
use crate::support::sync::lock;

/// The most that is kept for the clones that are behind.
const MAX_BACKLOG: usize = 64 << 20;

/// One clone's place in the stream.
#[derive(Clone)]
pub(super) struct Reader {
    source: Arc<Mutex<Upstream>>,
    waiting: Arc<Sleepers>,
    /// How many pieces it has read, and their bytes.
    pieces: usize,
    bytes: u64,
    has_ended: bool,
}

struct Upstream {
    /// `Err` once it has ended.
    stream: Result<Stream, StreamEnd>,
    backlog: VecDeque<Bytes>,
    backlog_size: usize,
    /// How many pieces have left the backlog.
    forgotten: usize,
    /// All that the stream has given.
    bytes: u64,
    is_sized: bool,
}

#[derive(Clone)]
enum StreamEnd {
    Trailers(Option<Box<HeaderMap>>),
    Error(SharedError),
}

impl Reader {
    pub(super) fn of(stream: Stream) -> Self {
        let source = Upstream {
            is_sized: stream.size_hint().exact().is_some(),
            stream: Ok(stream),
            backlog: VecDeque::new(),
            backlog_size: 0,
            forgotten: 0,
            bytes: 0,
        };
        Self {
            source: Arc::new(Mutex::new(source)),
            waiting: Arc::default(),
            pieces: 0,
            bytes: 0,
            has_ended: false,
        }
    }

    pub(super) fn is_doomed(&self) -> bool {
        let source = lock(&self.source);
        self.pieces < source.forgotten || matches!(source.stream, Err(StreamEnd::Error(_)))
    }
}

impl Upstream {
    /// Adds a piece to the backlog, or ends.
    fn poll_more(&mut self, waker: &Waker) -> Poll<()> {
        let Ok(stream) = &mut self.stream else {
            return Poll::Ready(());
        };
        let frame = ready!(Pin::new(stream).poll_frame(&mut Context::from_waker(waker)));
        self.stream = Err(match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => {
                self.bytes += data.len() as u64;
                self.backlog_size += size_of::<Bytes>() + data.len();
                self.backlog.push_back(data);
                return Poll::Ready(());
            }
            Some(Ok(Err(frame))) => StreamEnd::Trailers(frame.into_trailers().ok().map(Box::new)),
            Some(Err(error)) => StreamEnd::Error(SharedError(error.into())),
            None => StreamEnd::Trailers(None),
        });
        Poll::Ready(())
    }

    /// Drops the oldest pieces until the backlog fits in `size`. It drops only among the stream's
    /// first `read` pieces.
    fn trim(&mut self, size: usize, read: usize) {
        while self.backlog_size > size && self.forgotten < read {
            let oldest = self.backlog.pop_front().map_or(0, |piece| piece.len());
            self.backlog_size -= size_of::<Bytes>() + oldest;
            self.forgotten += 1;
        }
    }
}

impl HttpBody for Reader {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let this = self.get_mut();
        let mut source = lock(&this.source);
        let Some(index) = this.pieces.checked_sub(source.forgotten) else {
            return Poll::Ready(Some(Err(
                "this clone of a body fell over 64 MiB behind".into()
            )));
        };
        if index == source.backlog.len() {
            this.waiting.add(cx.waker());
            ready!(source.poll_more(&this.waiting.clone().into()));
        }
        if let Some(piece) = source.backlog.get(index).cloned() {
            this.pieces += 1;
            this.bytes += piece.len() as u64;
            let is_alone = Arc::strong_count(&this.source) == 1;
            source.trim(if is_alone { 0 } else { MAX_BACKLOG }, this.pieces);
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        let end = source
            .stream
            .as_ref()
            .err()
            .filter(|_| !mem::replace(&mut this.has_ended, true));
        Poll::Ready(end.cloned().and_then(|end| match end {
            StreamEnd::Trailers(trailers) => trailers.map(|map| Ok(Frame::trailers(*map))),
            StreamEnd::Error(error) => Some(Err(error.into())),
        }))
    }

    fn size_hint(&self) -> SizeHint {
        let source = lock(&self.source);
        let rest = match &source.stream {
            Ok(stream) => stream.size_hint(),
            Err(StreamEnd::Trailers(_)) if source.is_sized => SizeHint::with_exact(0),
            Err(_) => SizeHint::new(),
        };
        plus(rest, source.bytes - self.bytes)
    }
}

/// Wakes every clone that waits. The stream itself keeps only one waker, whose clone may have been
/// dropped.
#[derive(Default)]
struct Sleepers(Mutex<Vec<Waker>>);

impl Sleepers {
    fn add(&self, waker: &Waker) {
        let mut wakers = lock(&self.0);
        if !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
    }
}

impl Wake for Sleepers {
    fn wake(self: Arc<Self>) {
        let wakers = mem::take(&mut *lock(&self.0));
        wakers.into_iter().for_each(Waker::wake);
    }
}

#[derive(Clone, Debug)]
struct SharedError(Arc<dyn StdError + Send + Sync>);

impl fmt::Display for SharedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a shared body failed")
    }
}

impl StdError for SharedError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.0)
    }
}
