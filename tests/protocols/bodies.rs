//! Response bodies: read ahead inside the call, or streamed after it.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, routing::get};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::support::{
    adapters::{ADAPTERS, Client, Via, every_client, name_the_error},
    bodies::pattern,
    clients::plain,
    clock::jump,
    commands::count,
    patient::{TIMEOUT, patient_command},
    servers::serve,
    times::DAY,
    upstream::upstream,
    waiting::until,
};

const MIB: usize = 1 << 20;

#[tokio::test]
async fn a_stalled_body_times_out_is_counted_frees_its_permit_and_gets_the_fallback() {
    let (server, _) = upstream().await;
    for (via, command) in every_client() {
        let client = Client::new(
            via,
            command
                .layer()
                .fallback(FallbackLayer::with(name_the_error)),
        );
        let call = tokio::spawn(client.get(server.url("/parts")));
        client.got_head.wait().await;
        jump(TIMEOUT).await;

        assert_eq!(
            call.await.unwrap().unwrap().text().await.unwrap(),
            "Timeout"
        );
        assert_eq!(count(&command, Event::Timeout), 1);
        until(|| command.snapshot().running == 0).await;
        assert_eq!(command.snapshot().permits_in_use, 0);
    }
}

#[tokio::test]
async fn a_stalled_body_times_out_under_default_settings() {
    let (server, _) = upstream().await;
    let command = Registry::new().command("defaults");
    let error = Client::new(Via::Reqwest, command)
        .get(server.url("/parts"))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
}

#[tokio::test]
async fn a_timeout_during_read_ahead_names_the_line_that_declares_a_stream() {
    let (server, script) = upstream().await;
    let client = Client::new(Via::Reqwest, patient_command(Isolation::Semaphore));
    let stalled = tokio::spawn(client.get(server.url("/parts")));
    let hung = tokio::spawn(client.get(server.url("/hang")));
    tokio::join!(client.got_head.wait(), script.arrived.wait());
    jump(TIMEOUT).await;
    assert!(
        stalled
            .await
            .unwrap()
            .unwrap_err()
            .to_string()
            .contains(".server_streaming(")
    );
    assert!(
        !hung
            .await
            .unwrap()
            .unwrap_err()
            .to_string()
            .contains("stream")
    );
}

#[tokio::test]
async fn a_body_cut_short_fails_is_counted_and_gets_the_fallback() {
    let (server, script) = upstream().await;
    for (via, command) in every_client() {
        let client = Client::new(
            via,
            command
                .layer()
                .fallback(FallbackLayer::with(name_the_error)),
        );
        let call = tokio::spawn(client.get(server.url("/cut")));
        client.got_head.wait().await;
        script.go_on.raise();
        assert_eq!(
            call.await.unwrap().unwrap().text().await.unwrap(),
            "Failure"
        );
        assert_eq!(count(&command, Event::Failure), 1);
        assert_eq!(command.snapshot().permits_in_use, 0);
    }
}

#[tokio::test]
async fn bodies_around_the_limit_arrive_whole_whatever_the_status() {
    let (server, _) = upstream().await;
    for via in ADAPTERS {
        let client = Client::new(via, TimeoutLayer::new(TIMEOUT));
        for length in [0, 1, MIB - 1, MIB, MIB + 1, 3 * MIB] {
            for code in [200, 500] {
                let response = client
                    .get(server.url(&format!("/bytes/{code}/{length}")))
                    .await
                    .unwrap();
                assert_eq!(response.status(), code);
                assert!(
                    response.bytes().await.unwrap() == pattern(length),
                    "{via:?} {length}"
                );
            }
        }
    }
}

#[tokio::test]
async fn event_streams_pass_at_the_head_and_may_stay_quiet() {
    let (server, script) = upstream().await;
    for (via, command) in every_client() {
        let client = Client::new(via, command.clone());
        for media_type in [
            "text/event-stream",
            "Text/Event-Stream ; charset=utf-8",
            "application/x-ndjson",
            "multipart/x-mixed-replace;boundary=b",
        ] {
            let url = server.url(&format!("/parts?content-type={media_type}"));
            let mut response = client.get(url).await.unwrap();
            assert_eq!(response.chunk().await.unwrap().unwrap(), "first ");
            assert_eq!(command.snapshot().running, 0);

            assert!(response.chunk().now_or_never().is_none());
            jump(2 * TIMEOUT).await;
            assert!(response.chunk().now_or_never().is_none());
            script.go_on.raise();
            assert_eq!(response.text().await.unwrap(), "second");
        }
    }
}

#[tokio::test]
async fn a_stream_is_declared_by_path_or_by_request() {
    let (server, script) = upstream().await;
    let layer = ReqwestLayer::new(patient_command(Isolation::Semaphore));
    for layer in [
        layer.clone().server_streaming("/parts"),
        layer.server_streaming_if(|request| request.uri().query() == Some("x-watch=1")),
    ] {
        let builder = plain().get(server.url("/parts?x-watch=1"));
        let mut response = layer.layer(plain()).send(builder).await.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), "first ");
        assert!(response.chunk().now_or_never().is_none());
        jump(2 * TIMEOUT).await;
        assert!(response.chunk().now_or_never().is_none());
        script.go_on.raise();
        assert_eq!(response.text().await.unwrap(), "second");
    }
}

#[tokio::test]
async fn a_length_over_the_limit_passes_at_the_head_and_a_stall_is_cut_and_counted() {
    let (server, _) = upstream().await;
    for (via, command) in every_client() {
        let url = server.url(&format!("/parts?content-length={}", MIB + 1));
        let mut response = Client::new(via, command.clone()).get(url).await.unwrap();
        assert_eq!(response.content_length(), Some(MIB as u64 + 1));
        assert_eq!(response.chunk().await.unwrap().unwrap(), "first ");

        assert!(response.chunk().now_or_never().is_none());
        jump(TIMEOUT).await;
        assert!(response.chunk().await.unwrap_err().is_timeout());
        assert_eq!(
            (
                count(&command, Event::Timeout),
                count(&command, Event::Success)
            ),
            (1, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_idle_timeout_runs_only_while_the_caller_reads() {
    let slow = service_fn(async |_| {
        let frames = stream::iter([0, 0, 4, 4, 6]).then(async |seconds| {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            io::Result::Ok(http_body::Frame::data(Bytes::from("ab")))
        });
        io::Result::Ok(http::Response::new(StreamBody::new(frames)))
    });
    let client = HttpClientLayer::new(Registry::new().command("test"))
        .read_ahead_limit(3)
        .idle_timeout(Duration::from_secs(5))
        .layer(slow);
    let mut body = client
        .oneshot(http::Request::new(Body::empty()))
        .await
        .unwrap()
        .into_body();
    for expected in ["abab", "ab", "ab"] {
        tokio::time::sleep(DAY).await;
        assert_eq!(
            body.frame().await.unwrap().unwrap().into_data().unwrap(),
            expected
        );
    }
    let error = body.frame().await.unwrap().unwrap_err();
    assert!(error.to_string().contains("`idle_timeout`"), "{error}");
}

/// Memory is constant if the sender can never get far ahead of the reader.
#[tokio::test]
async fn a_gigabyte_and_a_long_event_stream_pass_a_gateway_under_back_pressure() {
    const CHUNK: usize = 1 << 18;
    const MOST_IN_TRANSIT: usize = 96 * MIB;
    for (media_type, length) in [("video/mp4", 1 << 30), ("text/event-stream", 1 << 28)] {
        let produced = Arc::new(AtomicUsize::new(0));
        let counter = produced.clone();
        let source = serve(Router::new().route(
            "/",
            get(async move || {
                let chunks = stream::repeat(Bytes::from(vec![7; CHUNK])).take(length / CHUNK);
                let chunks = chunks.map(move |chunk| {
                    counter.fetch_add(CHUNK, Relaxed);
                    io::Result::Ok(chunk)
                });
                (
                    [("content-type", media_type)],
                    axum::body::Body::from_stream(chunks),
                )
            }),
        ))
        .await;
        let client = Client::new(Via::Reqwest, patient_command(Isolation::Thread));
        let url = source.url("/");
        let relay = async move || client.get(url).await.map(http::Response::from);
        let guard = HttpServerLayer::new(patient_command(Isolation::Semaphore));
        let gateway = serve(Router::new().route("/", get(relay)).layer(guard)).await;

        let mut response = plain().get(gateway.url("/")).send().await.unwrap();
        // Anything that buffers without limit would drain the source now.
        for _ in 0..2000 {
            tokio::task::yield_now().await;
        }
        let mut received = 0;
        while let Some(chunk) = response.chunk().await.unwrap() {
            assert!(produced.load(Relaxed) - received < MOST_IN_TRANSIT);
            received += chunk.len();
        }
        assert_eq!(received, length);
    }
}
