//! Unguarded HTTP clients, and requests for them.

use std::io;

use futures_util::stream;
use tokio::sync::mpsc;

pub fn plain() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// It speaks only HTTP/2.
pub fn http2() -> reqwest::Client {
    let builder = reqwest::Client::builder().http2_prior_knowledge();
    builder.no_proxy().build().unwrap()
}

pub fn request(method: &str, url: String) -> reqwest::Request {
    reqwest::Request::new(method.parse().unwrap(), url.parse().unwrap())
}

/// A request body that a test feeds, which ends when the sender is dropped.
pub fn upload() -> (
    mpsc::UnboundedSender<io::Result<&'static str>>,
    reqwest::Body,
) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    sender.send(Ok("first ")).unwrap();
    let chunks = stream::poll_fn(move |cx| receiver.poll_recv(cx));
    (sender, reqwest::Body::wrap_stream(chunks))
}
