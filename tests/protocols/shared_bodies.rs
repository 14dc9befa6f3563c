//! A layer in the stack clones a response that is still arriving, as a cache with a time to live does.

use std::{
    io,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use tower::{Layer, ServiceExt, layer::layer_fn, service_fn};
use tower_hystrix::{integration::Endpoint, *};

use crate::support::{
    adapters::{Client, Via},
    bodies::pattern,
    upstream::upstream,
};

/// Answers every call with a clone of the first response.
fn keeps_the_first() -> impl HttpStack {
    let kept = Arc::new(Mutex::new(None::<Response<Body>>));
    layer_fn(move |inner: Endpoint| {
        let kept = kept.clone();
        service_fn(move |request| {
            let (kept, inner) = (kept.clone(), inner.clone());
            let hit = kept.lock().unwrap().clone();
            match hit {
                Some(response) => async { Ok(response) }.boxed(),
                None => inner
                    .oneshot(request)
                    .map(move |it| Ok::<_, Error>(kept.lock().unwrap().insert(it?).clone()))
                    .boxed(),
            }
        })
    })
}

#[tokio::test]
async fn each_clone_reads_the_whole_response() {
    const LENGTH: usize = 2 << 20;
    let (server, script) = upstream().await;
    let client = Client::new(Via::Reqwest, keeps_the_first());
    let get = || client.get(server.url(&format!("/bytes/200/{LENGTH}")));
    let (left_early, first, second) = (get().await, get().await, get().await);
    left_early.unwrap().chunk().await.unwrap();
    let together = tokio::join!(first.unwrap().bytes(), second.unwrap().bytes());
    let later = get().await.unwrap().bytes().await;
    for bytes in [together.0, together.1, later] {
        assert!(bytes.unwrap() == pattern(LENGTH));
    }
    assert_eq!(script.hits(), 1);
}

#[tokio::test]
async fn a_clone_that_cannot_be_read_whole_is_an_error_and_not_a_200() {
    for (mebibytes, is_cut) in [(70, false), (3, true)] {
        let upstream = service_fn(move |_| {
            let pieces = stream::repeat(Bytes::from(vec![7; 1 << 20])).take(mebibytes);
            let cut = stream::iter(is_cut.then(|| Err(io::Error::other("cut"))));
            let frames = pieces
                .map(|piece| Ok(http_body::Frame::data(piece)))
                .chain(cut);
            std::future::ready(io::Result::Ok(Response::new(StreamBody::new(frames))))
        });
        let client = HttpClientLayer::new(keeps_the_first()).layer(upstream);
        let get = || client.clone().oneshot(Request::new(Body::empty()));
        let mut first = get().await.unwrap().into_body();
        let mut length = 0;
        while let Some(Ok(frame)) = first.frame().await {
            length += frame.into_data().unwrap().len();
        }
        assert_eq!(length, mebibytes << 20);
        assert!(format!("{:#}", get().await.unwrap_err()).contains("clone of a stream"));
    }
}
