//! Bodies that arrive over time.

use std::io;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::time::sleep;
use tower_hystrix::Body;

use super::times::ms;

/// In place of a pause: the body breaks off.
pub const CUT: u64 = 1;

/// A piece of `size` bytes after each pause.
pub fn paced(size: usize, pauses: impl IntoIterator<Item = u64, IntoIter: Send + 'static>) -> Body {
    let piece = Bytes::from(vec![7; size]);
    let frames = stream::iter(pauses).then(move |pause| {
        let frame = (pause != CUT).then(|| Frame::data(piece.clone()));
        sleep(ms(pause)).map(|()| frame.ok_or(io::Error::other("cut")))
    });
    Body::new(StreamBody::new(frames))
}
