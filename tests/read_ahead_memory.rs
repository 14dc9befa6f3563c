//! The bound on memory that is read ahead. It holds for a whole process, so this test has its own.
#![cfg(feature = "reqwest")]

#[path = "support/heap.rs"]
mod heap;

use std::{
    future::ready,
    io,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::{StreamExt, stream};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::{Registry, ReqwestLayer};

use crate::heap::bytes_in_use;

const PIECE: usize = 20_000;
const PIECES: usize = 50;

#[tokio::test(start_paused = true)]
async fn past_the_bound_responses_pass_as_streams_until_others_are_read() {
    static SENT: AtomicUsize = AtomicUsize::new(0);
    let upstream = service_fn(|_: reqwest::Request| {
        let pieces = stream::iter(0..PIECES).map(|_| {
            SENT.fetch_add(1, Relaxed);
            io::Result::Ok(vec![7; PIECE])
        });
        let response = http::Response::builder()
            .header("content-length", PIECE * PIECES)
            .body(reqwest::Body::wrap_stream(pieces));
        ready(response.map(reqwest::Response::from))
    });
    let client = ReqwestLayer::new(Registry::adaptive().command("files")).layer(upstream);
    let url: reqwest::Url = "http://files.test/".parse().unwrap();
    let get = async || {
        let request = reqwest::Request::new(http::Method::GET, url.clone());
        client.clone().oneshot(request).await.unwrap()
    };

    let (before, mut unread) = (bytes_in_use(), Vec::new());
    for _ in 0..1000 {
        unread.push(get().await);
    }
    let mebibytes = (bytes_in_use() - before) >> 20;
    assert!((128..160).contains(&mebibytes), "{mebibytes} MiB");

    for response in unread {
        assert_eq!(response.bytes().await.unwrap().len(), PIECE * PIECES);
    }
    SENT.store(0, Relaxed);
    let _unread = get().await;
    assert_eq!(SENT.load(Relaxed), PIECES);
}
