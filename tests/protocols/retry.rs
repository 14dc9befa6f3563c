//! The retry policy behind an HTTP client's adapter.

use http::{Method, Request, Response};
use tokio::time::Instant;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::{Body, Error, HttpClientLayer, Registry};

use crate::scripted::ScriptedClient;

#[tokio::test]
async fn only_idempotent_methods_are_retried_and_their_bodies_are_sent_again() {
    let client = ScriptedClient::new(|command| {
        ServiceBuilder::new()
            .retry(command.retry_policy())
            .layer(command)
    })
    .await;
    let put = client
        .send(Method::PUT, "ann", "+body", &[(503, None), (200, None)])
        .await;
    assert_eq!(
        (put.status().as_u16(), &*put.text().await.unwrap()),
        (200, "ann+body")
    );
    assert_eq!(
        client
            .send(Method::POST, "ann", "+body", &[(503, None)])
            .await
            .status(),
        503
    );
    assert_eq!(client.get("ann", (404, None)).await.status(), 404);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_waited_out_unless_it_is_too_long() {
    for (seconds, waited) in [("3", 6000..=6150), ("6", 0..=0)] {
        let command = Registry::new().command("backend");
        let busy = service_fn(move |_: Request<Body>| async move {
            Ok::<_, Error>(
                Response::builder()
                    .status(503)
                    .header("retry-after", seconds)
                    .body(Body::empty())
                    .unwrap(),
            )
        });
        let stack = ServiceBuilder::new()
            .retry(command.retry_policy())
            .layer(command);
        let started = Instant::now();
        let response = HttpClientLayer::new(stack)
            .layer(busy)
            .oneshot(Request::new(Body::empty()))
            .await;
        assert_eq!(response.unwrap().status(), 503);
        assert!(
            waited.contains(&started.elapsed().as_millis()),
            "{:?}",
            started.elapsed()
        );
    }
}
