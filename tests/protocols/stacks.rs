//! Every adapter takes any stack, with no annotations, inside `tokio::spawn`.

use std::future::{Ready, ready};

use hyper_util::{client::legacy::Client as Hyper, rt::TokioExecutor};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{Layer, ServiceBuilder, ServiceExt, retry::Policy};
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, every_client},
    clients::plain,
    grpc::{Caller, channel, grpc_upstream, serve_grpc},
    patient::{TIMEOUT, patient, patient_command},
    servers::serve,
    times::DAY,
    upstream::{Script, upstream},
};

/// Retries once, as a user's own policy for tower's layer would.
#[derive(Clone)]
struct Once(bool);

impl<Res, E> Policy<http::Request<Body>, Res, E> for Once {
    type Future = Ready<()>;

    fn retry(
        &mut self,
        _: &mut http::Request<Body>,
        result: &mut Result<Res, E>,
    ) -> Option<Ready<()>> {
        (result.is_err() && std::mem::take(&mut self.0)).then(|| ready(()))
    }

    fn clone_request(&mut self, request: &http::Request<Body>) -> Option<http::Request<Body>> {
        request.body().as_bytes().map(|_| request.clone())
    }
}

/// A macro, so that each stack's own type meets each adapter as it would in a user's code.
macro_rules! fits_every_adapter {
    ($($name:ident: $stack:expr;)+) => {$(
        #[tokio::test]
        async fn $name() {
            tokio::spawn(async {
                let app = Script::default().router().layer(HttpServerLayer::new($stack));
                let server = serve(app).await;
                let client = plain();

                let guarded = ReqwestLayer::new($stack).layer(client.clone());
                let response = guarded.send(client.get(server.url("/hit"))).await.unwrap();
                assert_eq!(response.text().await.unwrap(), "hit 1");

                let chain = reqwest_middleware::ClientBuilder::new(client).with(ReqwestMiddleware::new($stack));
                let response = chain.build().get(server.url("/hit")).send().await.unwrap();
                assert_eq!(response.text().await.unwrap(), "hit 2");

                let hyper = HttpClientLayer::new($stack).layer(Hyper::builder(TokioExecutor::new()).build_http());
                let request = http::Request::get(server.url("/hit")).body(String::new()).unwrap();
                assert_eq!(hyper.oneshot(request).await.unwrap().body().as_bytes().unwrap(), b"hit 3");

                let routes = tonic::service::Routes::new(tonic_health::server::health_reporter().1);
                let server = serve_grpc(routes, Some(GrpcServerLayer::new($stack))).await;
                let mut health = HealthClient::new(GrpcClientLayer::new($stack).layer(channel(&server.base)));
                assert_eq!(health.check(HealthCheckRequest::default()).await.unwrap().into_inner().status, 1);
            })
            .await
            .unwrap();
        }
    )+};
}

fits_every_adapter! {
    no_layer: ServiceBuilder::new();
    one_layer: TimeoutLayer::new(TIMEOUT);
    a_command: patient_command(Isolation::Thread);
    a_commands_layer: patient_command(Isolation::Semaphore)
        .layer()
        .fallback(FallbackLayer::with_async(async |_| Ok(http::Response::new("sorry".into()))))
        .cache(HttpCacheLayer::new());
    a_keyed_layer: Registry::new().keyed("hosts", by_host).settings(patient).unwrap();
    the_six_layers: ServiceBuilder::new()
        .layer(RequestCacheLayer::new(HttpCacheKey::of))
        .layer(FallbackLayer::value(http::Response::new("sorry".into())))
        .layer(CircuitBreakerLayer::new(CircuitBreaker::builder("test").build().unwrap()))
        .layer(TimeoutLayer::new(TIMEOUT))
        .layer(SemaphoreBulkheadLayer::new(1))
        .layer(ThreadPoolBulkheadLayer::new(ThreadPool::builder("test").build().unwrap()));
    towers_own_layers: ServiceBuilder::new()
        .buffer(4)
        .rate_limit(100, TIMEOUT)
        .retry(Once(true))
        .layer(patient_command(Isolation::Thread))
        .concurrency_limit(2)
        .timeout(TIMEOUT);
}

#[tokio::test]
async fn a_retry_in_the_stack_resends_a_body_in_memory_and_the_last_response_comes_back() {
    for (via, command) in every_client() {
        let (server, script) = upstream().await;
        let client = Client::new(
            via,
            ServiceBuilder::new()
                .buffer(4)
                .retry(Once(true))
                .layer(command),
        );
        let response = client
            .post(server.url("/status/503"), "hi".into())
            .await
            .unwrap();
        assert_eq!(response.text().await.unwrap(), "the upstream's words");
        assert_eq!(
            (script.hits(), script.last_header("content-length").unwrap()),
            (2, "2".to_owned())
        );
    }
}

#[tokio::test]
async fn a_deadline_is_sent_from_behind_a_buffer() {
    let (server, script) = grpc_upstream(None).await;
    let stack = ServiceBuilder::new()
        .layer(TimeoutLayer::new(TIMEOUT))
        .buffer(4);
    let caller = Caller::guarded(GrpcClientLayer::new(stack), &server);
    let context = CallContext::current().with_time_left(DAY);
    context.run(caller.unary("hello")).await.unwrap();
    assert!(script.last_header("grpc-timeout").is_some());
}
