//! Requests through an axum router, a reqwest client and a tonic client, with no socket.

use std::{convert::Infallible, future::ready, hint::black_box, time::Duration};

use axum::{Router, error_handling::HandleErrorLayer, routing::get};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::runtime::Runtime;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse, health_client::HealthClient};
use tower::{
    BoxError, Layer, Service, ServiceBuilder, ServiceExt, layer::util::Identity, service_fn,
};
use tower_hystrix::{
    GrpcClientLayer, HttpServerLayer, Registry, ReqwestLayer, by_route, grpc_response,
};

/// Makes that many requests, each through a clone of the service.
pub type Case<'a> = (&'static str, Box<dyn FnMut(u64) + 'a>);

/// A macro, since the type of the builder is long.
macro_rules! towers_three {
    ($builder:expr) => {
        $builder
            .timeout(Duration::from_secs(1))
            .load_shed()
            .concurrency_limit(10)
    };
}

fn case<'a>(name: &'static str, runtime: &'a Runtime, request: impl AsyncFn() + 'a) -> Case<'a> {
    let run = move |requests| {
        runtime.block_on(async {
            for _ in 0..requests {
                request().await;
            }
        });
    };
    (name, Box::new(run))
}

pub fn routers() -> [(&'static str, Router); 5] {
    let (registry, bare) = (Registry::adaptive(), || {
        Router::new().route("/", get(async || "hello"))
    });
    let refuse = HandleErrorLayer::new(async |_: BoxError| StatusCode::SERVICE_UNAVAILABLE);
    [
        ("axum", bare()),
        (
            "axum, a layer that does nothing",
            bare().layer(Identity::new()),
        ),
        (
            "axum, tower's three",
            bare().layer(towers_three!(ServiceBuilder::new().layer(refuse))),
        ),
        (
            "axum, a command",
            bare().layer(HttpServerLayer::new(registry.command("bench"))),
        ),
        (
            "axum, keyed by route",
            bare().layer(HttpServerLayer::new(registry.keyed("api", by_route))),
        ),
    ]
    // Otherwise axum would apply each layer anew for each request.
    .map(|(name, router)| (name, router.with_state(())))
}

fn server_case<'a>((name, router): (&'static str, Router), runtime: &'a Runtime) -> Case<'a> {
    case(name, runtime, async move || {
        let request = black_box(Request::new(axum::body::Body::empty()));
        let mut body = router.clone().oneshot(request).await.unwrap().into_body();
        assert_eq!(
            body.frame().await.unwrap().unwrap().data_ref().unwrap(),
            "hello"
        );
    })
}

fn reqwest_case<'a, S>(name: &'static str, runtime: &'a Runtime, client: S) -> Case<'a>
where
    S: Service<reqwest::Request, Response = reqwest::Response, Error: std::fmt::Debug> + Clone + 'a,
{
    let url = reqwest::Url::parse("http://users/7").unwrap();
    case(name, runtime, async move || {
        let request = reqwest::Request::new(reqwest::Method::GET, url.clone());
        let response = client.clone().oneshot(request).await.unwrap();
        assert_eq!(response.bytes().await.unwrap(), "hello");
    })
}

fn tonic_case<'a, S, B>(name: &'static str, runtime: &'a Runtime, channel: S) -> Case<'a>
where
    S: Service<Request<tonic::body::Body>, Response = Response<B>, Error: Into<BoxError>>
        + Clone
        + 'a,
    B: http_body::Body<Data = bytes::Bytes, Error: Into<BoxError> + Send> + Send + 'static,
{
    case(name, runtime, async move || {
        let mut client = HealthClient::new(channel.clone());
        let reply = client.check(HealthCheckRequest::default()).await.unwrap();
        assert_eq!(reply.into_inner().status, 1);
    })
}

pub fn cases(runtime: &Runtime) -> Vec<Case<'_>> {
    let command = || Registry::adaptive().command("bench");
    let http = service_fn(|_: reqwest::Request| {
        ready(Ok::<_, Infallible>(reqwest::Response::from(Response::new(
            "hello",
        ))))
    });
    let grpc = service_fn(async |request: Request<tonic::body::Body>| {
        request.into_body().collect().await?;
        let reply = grpc_response(&HealthCheckResponse { status: 1 });
        Ok::<_, tonic::Status>(reply.map(tonic::body::Body::new))
    });
    let towers = || towers_three!(ServiceBuilder::new());
    let servers = routers().map(|router| server_case(router, runtime));
    let clients = [
        reqwest_case("reqwest", runtime, http),
        reqwest_case("reqwest, tower's three", runtime, towers().service(http)),
        reqwest_case(
            "reqwest, a command",
            runtime,
            ReqwestLayer::new(command()).layer(http),
        ),
        tonic_case("tonic", runtime, grpc),
        tonic_case("tonic, tower's three", runtime, towers().service(grpc)),
        tonic_case(
            "tonic, a command",
            runtime,
            GrpcClientLayer::new(command()).layer(grpc),
        ),
    ];
    servers.into_iter().chain(clients).collect()
}
