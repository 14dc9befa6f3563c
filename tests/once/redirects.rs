//! A body that reqwest holds as bytes can be sent again, as it can with no guard.

use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};
use tower::Layer;
use tower_hystrix::*;

use crate::support::{clients::plain, patient::patient_command, upstream::upstream};

/// Headers that each keep the adapter from reading the body ahead.
const CASES: [(&str, &str); 3] = [
    ("x-treat", "exempt"),
    ("x-treat", "streaming"),
    ("expect", "100-continue"),
];

fn is(treatment: &str) -> impl Fn(&http::Request<Body>) -> bool {
    move |request| (request.headers().get("x-treat")).is_some_and(|it| it == treatment)
}

#[tokio::test]
async fn a_307_is_followed_however_the_request_is_treated() {
    let (server, _) = upstream().await;
    let client = ReqwestLayer::new(patient_command(Isolation::Semaphore))
        .exempt_if(is("exempt"))
        .client_streaming_if(is("streaming"))
        .layer(plain());
    for (name, value) in CASES {
        let request = plain().post(server.url("/redirect")).header(name, value);
        let response = client.send(request.body("pay")).await.unwrap();
        assert_eq!(response.text().await.unwrap(), "pay", "{value}");
    }
}

#[tokio::test]
async fn a_retry_after_the_guard_can_clone_the_request() {
    let (server, _) = upstream().await;
    let guard = ReqwestMiddleware::new(patient_command(Isolation::Semaphore))
        .exempt_if(is("exempt"))
        .client_streaming_if(is("streaming"));
    let backoff = ExponentialBackoff::builder().build_with_max_retries(1);
    let client = reqwest_middleware::ClientBuilder::new(plain())
        .with(guard)
        .with(RetryTransientMiddleware::new_with_policy(backoff))
        .build();
    for (name, value) in CASES {
        let request = client.post(server.url("/echo")).header(name, value);
        let response = request.body("pay").send().await.unwrap();
        assert_eq!(response.text().await.unwrap(), "pay", "{value}");
    }
}
