//! The same, through an HTTP client's adapter.
#![cfg(all(feature = "http", feature = "retry"))]

use std::{convert::Infallible, future::ready};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::{Body, HttpClientLayer};

use crate::{quotas::token_bucket, simulation::*};

/// It lasts for 3 s.
fn slow_body() -> Body {
    let frames = futures_util::stream::unfold(0, async |sent| {
        sleep(secs(0.5)).await;
        let frame = Ok::<_, Infallible>(Frame::data(Bytes::from("data: x\n\n")));
        (sent < 5).then_some((frame, sent + 1))
    });
    Body::new(StreamBody::new(frames))
}

fn events() -> Response<Body> {
    let response = Response::builder().header("content-type", "text/event-stream");
    response.body(slow_body()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_limit_can_cover_a_response_until_its_stream_ends() {
    for (holds, most_open, seconds) in [(false, 100, 3), (true, 100, 9), (false, 3, 6)] {
        let settings =
            |it: CommandSettings| it.streams_hold_permits(holds).max_open_streams(most_open);
        let command =
            adaptive(|it| settings(it).max_concurrent_requests(if holds { 2 } else { 1 }));
        let provider = service_fn(|_| ready(Ok::<_, Error>(events())));
        let (client, began) = (
            HttpClientLayer::new(command.clone()).layer(provider),
            Instant::now(),
        );
        let read = async |_| {
            let response = client.clone().oneshot(Request::new(Body::empty())).await;
            response.unwrap().into_body().collect().await.unwrap()
        };
        patient().run(join_all((0..6).map(read))).await;
        assert_eq!(began.elapsed().as_secs(), seconds);

        let unread = client.oneshot(Request::new(Body::empty())).await.unwrap();
        assert_eq!(command.snapshot().permits_in_use, usize::from(holds));
        drop(unread);
        assert_eq!(command.snapshot().permits_in_use, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn with_retries_a_batch_under_an_unstated_quota_loses_next_to_nothing() {
    let (command, backend) = (adaptive(|it| it), token_bucket(|_| 50.0));
    let provider = service_fn({
        let backend = backend.clone();
        move |_| {
            let call = backend.clone().serve(0);
            async move {
                let status = call
                    .await
                    .map_or(StatusCode::TOO_MANY_REQUESTS, |()| StatusCode::OK);
                Response::builder().status(status).body(Body::empty())
            }
        }
    });
    let stack = ServiceBuilder::new()
        .retry(command.retry_policy())
        .layer(command.clone());
    let client = HttpClientLayer::new(stack).layer(provider);
    let calls: Vec<_> = (0..6000)
        .map(|_| tokio::spawn(patient().run(client.clone().oneshot(Request::new(Body::empty())))))
        .collect();
    let responses = join_all(calls)
        .await
        .into_iter()
        .map(|it| it.unwrap().unwrap());
    let answered = responses.filter(|it| it.status() == StatusCode::OK).count() as f64;
    at_least("calls answered", answered / 6000.0, 0.99);
    at_most(
        "calls throttled",
        1.0 - answered / backend.arrivals().len() as f64,
        0.05,
    );
    at_least("quota used", answered / (50.0 * backend.now()), 0.9);
}

#[tokio::test(start_paused = true)]
async fn a_patient_post_waits_longer_than_its_timeout_and_is_sent_whole() {
    let command = adaptive(|it| it.rate_limit(1, secs(60.0)));
    let echo = service_fn(|request: Request<Body>| {
        ready(Ok::<_, Error>(Response::new(request.into_body())))
    });
    let client = HttpClientLayer::new(command).layer(echo);
    let post = async |size: usize| {
        let request = Request::post("/").body(Body::from(vec![7; size])).unwrap();
        let response = client.clone().oneshot(request).await.unwrap();
        response
            .into_body()
            .collect()
            .await
            .unwrap()
            .to_bytes()
            .len()
    };
    let sizes = [10, 3_000_000, 10];
    assert_eq!(patient().run(join_all(sizes.map(post))).await, sizes);
}

#[tokio::test(start_paused = true)]
async fn patient_uploads_may_fill_the_bulkhead() {
    let store = service_fn(async |request: Request<Body>| {
        request.into_body().collect().await?;
        Ok::<_, tower::BoxError>(Response::new(Body::empty()))
    });
    let client = HttpClientLayer::new(adaptive(|it| it.max_concurrent_requests(4))).layer(store);
    let upload = async |_| {
        client
            .clone()
            .oneshot(Request::post("/").body(slow_body()).unwrap())
            .await
    };
    let responses = patient().run(join_all((0..12).map(upload))).await;
    assert!(
        responses
            .into_iter()
            .all(|it| it.unwrap().status() == StatusCode::OK)
    );
}
