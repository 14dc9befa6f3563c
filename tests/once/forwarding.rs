//! What a server's second upstream gets.

use axum::{Router, routing::any};
use futures_util::stream;
use http::{Request, StatusCode, Version};
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt};
use tower_hystrix::*;

use crate::support::{
    clients::plain, patient::patient_command, servers::Server, upstream::upstream,
};

/// A server whose handler fails, and which then turns to `second`.
fn failing_over_to(second: &Server, command: Command) -> Router {
    let client = ReqwestLayer::new(patient_command(Isolation::Semaphore)).layer(plain());
    let fallback = FallbackLayer::upstream(second.base.parse().unwrap(), client);
    let guard = HttpServerLayer::new(command.layer().fallback(fallback));
    let app = Router::new().fallback(any(StatusCode::BAD_GATEWAY));
    app.layer(guard)
}

#[tokio::test]
async fn split_cookies_are_joined_and_the_hop_is_named() {
    let (second, script) = upstream().await;
    let request = Request::get("/hit").version(Version::HTTP_2);
    let request = request.header("cookie", "a=1").header("cookie", "b=2");
    let app = failing_over_to(&second, patient_command(Isolation::Semaphore));
    let call = app.oneshot(request.body(Body::empty()).unwrap());
    assert_eq!(call.await.unwrap().status(), 200);
    assert_eq!(script.last_header("cookie").unwrap(), "a=1; b=2");
    assert_eq!(script.last_header("via").unwrap(), "2 tower-hystrix");
}

#[tokio::test]
async fn a_body_of_unknown_length_arrives_whatever_the_method() {
    let (second, _) = upstream().await;
    for method in ["GET", "PUT", "DELETE"] {
        let chunks = stream::iter(["a ", "query"].map(std::io::Result::Ok));
        let request = Request::builder().method(method).uri("/echo");
        let request = request.header("transfer-encoding", "chunked");
        let request = request.body(axum::body::Body::from_stream(chunks));
        let app = failing_over_to(&second, patient_command(Isolation::Semaphore));
        let body = app.oneshot(request.unwrap()).await.unwrap().into_body();
        let body = body.collect().await.unwrap().to_bytes();
        assert_eq!(body, "a query", "{method}");
    }
}

#[tokio::test]
async fn a_failing_answer_of_the_second_upstream_comes_without_its_hop() {
    let ((second, _), command) = (upstream().await, patient_command(Isolation::Semaphore));
    command.circuit_breaker().force_open();
    let request = Request::post("/status/500?keep-alive=timeout=5").body(Body::empty());
    let call = failing_over_to(&second, command).oneshot(request.unwrap());
    let response = call.await.unwrap();
    assert_eq!(response.status(), 500);
    assert_eq!(response.headers().get("keep-alive"), None);
}
