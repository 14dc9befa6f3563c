//! Requests through each adapter, with no socket.

use std::{convert::Infallible, future::ready, hint::black_box, time::Duration};

use axum::{
    Router,
    error_handling::HandleErrorLayer,
    routing::{get, post},
};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use tokio::runtime::Runtime;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse, health_client::HealthClient};
use tower::{
    BoxError, Layer, Service, ServiceBuilder, ServiceExt, layer::util::Identity, service_fn,
};
use tower_hystrix::{
    Body, Command, FallbackLayer, GrpcClientLayer, GrpcServerLayer, HttpClientLayer,
    HttpServerLayer, Registry, ReqwestLayer, by_grpc_method, by_host, by_route, grpc_response,
};

/// Makes that many requests, each through a clone of the service.
pub type Case<'a> = (&'static str, Box<dyn FnMut(u64) + 'a>);

static LARGE: [u8; 256 << 10] = [b'x'; 256 << 10];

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
    B: http_body::Body<Data = Bytes, Error: Into<BoxError> + Send> + Send + 'static,
{
    case(name, runtime, async move || {
        let mut client = HealthClient::new(channel.clone());
        let reply = client.check(HealthCheckRequest::default()).await.unwrap();
        assert_eq!(reply.into_inner().status, 1);
    })
}

fn http_case<'a, S, B>(
    name: &'static str,
    runtime: &'a Runtime,
    service: S,
    sent: &'static [u8],
) -> Case<'a>
where
    S: Service<Request<Full<Bytes>>, Response = Response<B>, Error: std::fmt::Debug> + Clone + 'a,
    B: http_body::Body<Error: std::fmt::Debug>,
{
    case(name, runtime, async move || {
        let mut request = Request::new(Full::from(sent));
        if !sent.is_empty() {
            *request.method_mut() = http::Method::POST;
        }
        let response = service.clone().oneshot(request).await.unwrap();
        assert_eq!(response.status(), StatusCode::OK);
        black_box(response.into_body().collect().await.unwrap());
    })
}

fn command() -> Command {
    Registry::adaptive().command("bench")
}

fn towers<S: Clone>(
    service: S,
) -> tower::timeout::Timeout<tower::load_shed::LoadShed<tower::limit::ConcurrencyLimit<S>>> {
    towers_three!(ServiceBuilder::new()).service(service)
}

fn hello() -> reqwest::Response {
    Response::new("hello").into()
}

fn reqwest_cases(runtime: &Runtime) -> Vec<Case<'_>> {
    let http = service_fn(|_: reqwest::Request| ready(Ok::<_, Infallible>(hello())));
    let fallback = FallbackLayer::response(StatusCode::OK, "text/plain", "sorry");
    let guarded = [
        ("reqwest, a command", ReqwestLayer::new(command())),
        (
            "reqwest, with a fallback",
            ReqwestLayer::new(command().layer().fallback(fallback)),
        ),
        (
            "reqwest, keyed by host",
            ReqwestLayer::new(Registry::adaptive().keyed("hosts", by_host)),
        ),
    ];
    let mut cases = vec![
        reqwest_case("reqwest", runtime, http),
        reqwest_case("reqwest, tower's three", runtime, towers(http)),
    ];
    cases.extend(guarded.map(|(name, layer)| reqwest_case(name, runtime, layer.layer(http))));
    cases
}

#[cfg(feature = "reqwest-middleware")]
fn middleware_cases(runtime: &Runtime) -> [Case<'_>; 2] {
    use reqwest_middleware::{ClientBuilder, Next, Result};

    type Answer<'a> =
        std::pin::Pin<Box<dyn Future<Output = Result<reqwest::Response>> + Send + 'a>>;
    fn answer<'a>(_: reqwest::Request, _: &'a mut http::Extensions, _: Next<'a>) -> Answer<'a> {
        Box::pin(ready(Ok(hello())))
    }

    let chain = || ClientBuilder::new(reqwest::Client::new());
    let guard = tower_hystrix::ReqwestMiddleware::new(command());
    [
        ("middleware", chain()),
        ("middleware, a command", chain().with(guard)),
    ]
    .map(|(name, chain)| {
        let (client, url) = (
            chain.with(answer).build(),
            reqwest::Url::parse("http://users/7").unwrap(),
        );
        case(name, runtime, async move || {
            let request = reqwest::Request::new(reqwest::Method::GET, url.clone());
            let response = client.execute(request).await.unwrap();
            assert_eq!(response.bytes().await.unwrap(), "hello");
        })
    })
}

fn grpc_cases(runtime: &Runtime) -> [Case<'_>; 5] {
    let grpc = service_fn(async |request: Request<tonic::body::Body>| {
        request.into_body().collect().await?;
        let reply = grpc_response(&HealthCheckResponse { status: 1 });
        Ok::<_, tonic::Status>(reply.map(tonic::body::Body::new))
    });
    let keyed = GrpcClientLayer::new(Registry::adaptive().keyed("methods", by_grpc_method));
    // A server exempts health checks.
    let rename = |mut request: Request<tonic::body::Body>| {
        *request.uri_mut() = http::Uri::from_static("/shop.Stock/Check");
        request
    };
    let server = GrpcServerLayer::new(command()).layer(grpc);
    [
        tonic_case("tonic", runtime, grpc),
        tonic_case("tonic, tower's three", runtime, towers(grpc)),
        tonic_case(
            "tonic, a command",
            runtime,
            GrpcClientLayer::new(command()).layer(grpc),
        ),
        tonic_case("tonic, keyed by method", runtime, keyed.layer(grpc)),
        tonic_case(
            "tonic, a command on the server",
            runtime,
            ServiceBuilder::new().map_request(rename).service(server),
        ),
    ]
}

/// A client of `http` types, such as hyper's, that is answered with `body`.
fn hyper_cases<'a>(
    names: [&'static str; 3],
    runtime: &'a Runtime,
    body: &'static [u8],
) -> [Case<'a>; 3] {
    let answer = move || {
        ready(Ok::<_, Infallible>(Response::new(Full::<Bytes>::from(
            body,
        ))))
    };
    let bare = service_fn(move |_: Request<Full<Bytes>>| answer());
    let guarded =
        HttpClientLayer::new(command()).layer(service_fn(move |_: Request<Body>| answer()));
    [
        http_case(names[0], runtime, bare, b""),
        http_case(names[1], runtime, towers(bare), b""),
        http_case(names[2], runtime, guarded, b""),
    ]
}

/// A route that is sent `body`, and reads it.
fn post_cases<'a>(
    names: [&'static str; 3],
    runtime: &'a Runtime,
    body: &'static [u8],
) -> [Case<'a>; 3] {
    let bare = || Router::new().route("/", post(async |_: Bytes| "hello"));
    let refuse = HandleErrorLayer::new(async |_: BoxError| StatusCode::SERVICE_UNAVAILABLE);
    let towers = bare().layer(towers_three!(ServiceBuilder::new().layer(refuse)));
    let guarded = bare().layer(HttpServerLayer::new(command()));
    [(names[0], bare()), (names[1], towers), (names[2], guarded)]
        .map(|(name, router)| http_case(name, runtime, router.with_state::<()>(()), body))
}

pub fn cases(runtime: &Runtime) -> Vec<Case<'_>> {
    macro_rules! names {
        ($bare:literal) => {
            [
                $bare,
                concat!($bare, ", tower's three"),
                concat!($bare, ", a command"),
            ]
        };
    }
    let mut cases = Vec::from(routers().map(|router| server_case(router, runtime)));
    cases.extend(reqwest_cases(runtime));
    cases.extend(grpc_cases(runtime));
    cases.extend(hyper_cases(names!("hyper"), runtime, b"hello"));
    cases.extend(hyper_cases(names!("hyper 256 KiB"), runtime, &LARGE));
    cases.extend(post_cases(names!("axum POST"), runtime, b"hello"));
    cases.extend(post_cases(names!("axum POST 256 KiB"), runtime, &LARGE));
    #[cfg(feature = "reqwest-middleware")]
    cases.extend(middleware_cases(runtime));
    cases
}
