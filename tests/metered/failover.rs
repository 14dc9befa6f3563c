//! A provider that throttles, and a second one.

use std::time::Duration;

use axum::Router;
use http::HeaderMap;
use tonic::Code;
use tower::Layer;
use tower_hystrix::*;

use crate::support::{
    clients::plain,
    grpc::{Caller, channel, grpc_upstream, serve_grpc, unary_route},
    patient::patient_command,
    servers::{Server, serve},
    upstream::{Script, upstream},
};

fn with_key(name: &'static str, key: &str) -> reqwest::Client {
    let headers = HeaderMap::from_iter([(name.parse().unwrap(), key.parse().unwrap())]);
    let builder = reqwest::Client::builder().default_headers(headers);
    builder.no_proxy().build().unwrap()
}

struct Providers {
    first: Server,
    command: Command,
    second: Script,
    second_server: Server,
}

impl Providers {
    async fn start() -> Self {
        let second = Script::default();
        Self {
            first: upstream().await.0,
            command: patient_command(Isolation::Semaphore),
            second_server: serve(Router::new().nest("/v1", second.router())).await,
            second,
        }
    }

    /// The status that a POST to `path` ends in, and the server that gave it.
    async fn post(&self, path: &str, declare: fn(ReqwestLayer) -> ReqwestLayer) -> (u16, &str) {
        let second = ReqwestLayer::new(patient_command(Isolation::Semaphore));
        let second = second.layer(with_key("x-api-key", "second's"));
        let fallback =
            FallbackLayer::upstream(self.second_server.url("/v1").parse().unwrap(), second);
        let adapter = declare(ReqwestLayer::new(self.command.layer().fallback(fallback)));
        let client = adapter.layer(with_key("authorization", "first's"));
        let response = client.send(plain().post(self.first.url(path)).body("pay"));
        let response = response.await.unwrap();
        let is_second = response.url().path().starts_with("/v1");
        (
            response.status().as_u16(),
            if is_second { "second" } else { "first" },
        )
    }
}

#[tokio::test]
async fn only_a_declared_429_sends_a_post_to_the_second_provider_and_with_its_own_key() {
    let providers = Providers::start().await;
    let counts_as_failure = |it: ReqwestLayer| it.failure_if(|response| response.status() == 429);
    assert_eq!(providers.post("/status/429", |it| it).await, (429, "first"));
    assert_eq!(
        providers.post("/status/429", counts_as_failure).await,
        (429, "first")
    );
    for (path, status) in [
        ("/status/500", 500),
        ("/status/303?location=/status/429", 429),
    ] {
        let answer = providers
            .post(path, ReqwestLayer::throttling_is_refusal)
            .await;
        assert_eq!(answer, (status, "first"));
    }
    assert_eq!(providers.second.hits(), 0);

    providers
        .post("/status/429", ReqwestLayer::throttling_is_refusal)
        .await;
    let keys = ["x-api-key", "authorization"].map(|name| providers.second.last_header(name));
    assert_eq!(keys, [Some("second's".to_owned()), None]);
    assert_eq!(providers.second.hits(), 1);
}

#[tokio::test]
async fn what_the_second_provider_may_have_run_is_not_reported_as_throttled() {
    let second = serve(Router::new().fallback(http::StatusCode::BAD_GATEWAY)).await;
    let providers = Providers {
        second_server: second,
        ..Providers::start().await
    };
    let answer = providers.post("/status/429", ReqwestLayer::throttling_is_refusal);
    assert_eq!(answer.await, (502, "second"));
}

#[tokio::test]
async fn a_post_over_the_stated_rate_goes_to_the_second_provider() {
    let providers = Providers::start().await;
    let hour = Duration::from_secs(3600);
    providers
        .command
        .update(|it| it.rate_limit(1, hour))
        .unwrap();
    assert_eq!(providers.post("/echo", |it| it).await, (200, "first"));
    assert_eq!(providers.post("/echo", |it| it).await, (200, "second"));
}

#[tokio::test]
async fn a_declared_resource_exhausted_goes_to_a_second_channel() {
    let exhausted = unary_route(async || Err(tonic::Status::resource_exhausted("slow down")));
    let (first, (second, _)) = (serve_grpc(exhausted, None).await, grpc_upstream(None).await);
    let second =
        GrpcClientLayer::new(patient_command(Isolation::Semaphore)).layer(channel(&second.base));
    let adapter = GrpcClientLayer::new(FallbackLayer::service(second));

    let undeclared = Caller::guarded(adapter.clone(), &first).unary("pay").await;
    assert_eq!(undeclared.unwrap_err().code(), Code::ResourceExhausted);
    let declared = Caller::guarded(adapter.throttling_is_refusal(), &first);
    assert_eq!(declared.unary("pay").await.unwrap(), "pay");
}
