//! A server's tenants, and its rate for each client.

use std::{convert::Infallible, time::Duration};

use axum::{Router, routing::get};
use futures_util::future::join_all;
use http::{Request, Response};
use tokio::time::sleep;
use tonic::Code;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::support::{
    grpc::{Caller, grpc_upstream},
    patient::{TIMEOUT, patient_command},
    times::{DAY, SECOND},
};

fn from(customer: &str) -> Request<Body> {
    let request = Request::get("/").header("x-customer", customer);
    request.body(Body::empty()).unwrap()
}

fn customer(request: &Request<Body>) -> String {
    request.headers()["x-customer"].to_str().unwrap().to_owned()
}

fn metered(calls: usize, period: Duration) -> Command {
    let command = Registry::adaptive().command_with("metered", |it| it.rate_limit(calls, period));
    command.unwrap()
}

/// The share of a quiet customer's calls that `server` serves, beside one who sends 400 a second.
async fn quiet_share<S, B>(server: S) -> f64
where
    S: Service<Request<Body>, Response = Response<B>, Error = Infallible> + Clone,
{
    let offer = async |customer, rate: u32| {
        let served = join_all((0..10 * rate).map(async |index| {
            sleep(SECOND / rate * index).await;
            let Ok(response) = server.clone().oneshot(from(customer)).await;
            u32::from(response.status() == 200)
        }));
        f64::from(served.await.iter().sum::<u32>()) / f64::from(10 * rate)
    };
    tokio::join!(offer("noisy", 400), offer("quiet", 7)).1
}

#[tokio::test(start_paused = true)]
async fn a_servers_tenants_share_its_own_command_and_those_of_its_handlers() {
    for is_in_handler in [false, true] {
        let commands = || match (metered(100, SECOND), Registry::adaptive().command("free")) {
            (metered, free) if is_in_handler => (free, metered),
            both => both,
        };
        let handler = |dependency: Command| {
            let handle = async move || {
                // The tenant must outlast the handler's first poll.
                sleep(SECOND / 1000).await;
                dependency.run(async { Ok::<_, Error>(()) }).await
            };
            Router::new().route("/", get(handle))
        };
        let tenant = |request: &Request<Body>| Some(customer(request));

        let (own, dependency) = commands();
        let nameless = quiet_share(handler(dependency).layer(HttpServerLayer::new(own))).await;
        let (own, dependency) = commands();
        let guard = HttpServerLayer::new(own).tenant(tenant);
        let http = quiet_share(handler(dependency).layer(guard)).await;
        let (own, dependency) = commands();
        let guard = GrpcServerLayer::new(own).tenant(tenant);
        let grpc = quiet_share(guard.layer(handler(dependency))).await;
        assert!(
            nameless < 0.5 && http >= 0.99 && grpc >= 0.99,
            "{nameless} {http} {grpc}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_over_its_own_rate_is_told_truly_when_to_come_back() {
    let registry = Registry::adaptive();
    let each = registry.keyed("client", customer);
    let each = each.settings(|it| it.rate_limit(2, 60 * SECOND)).unwrap();
    let stack = ServiceBuilder::new()
        .layer(registry.command("all"))
        .layer(each);
    let app = Router::new().route("/", get("hello"));
    let app = app.layer(HttpServerLayer::new(stack));
    let call = async |customer| app.clone().oneshot(from(customer)).await.unwrap();

    for _ in 0..2 {
        assert_eq!(call("ann").await.status(), 200);
        sleep(Duration::from_millis(10_250)).await;
    }
    let refused = call("ann").await;
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "40");
    assert_eq!(call("bob").await.status(), 200);
    sleep(39 * SECOND).await;
    assert_eq!(call("ann").await.status(), 429);
    sleep(SECOND).await;
    assert_eq!(call("ann").await.status(), 200);
    assert_eq!(registry.command("all").snapshot().circuit.errors, 0);
}

#[tokio::test]
async fn a_grpc_client_over_the_rate_gets_pushback() {
    let (server, _) = grpc_upstream(Some(GrpcServerLayer::new(metered(1, DAY)))).await;
    let caller = Caller::plain(&server);
    caller.unary("hello").await.unwrap();
    let status = caller.unary("hello").await.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    let pushback = status.metadata().get("grpc-retry-pushback-ms").unwrap();
    let delay = Duration::from_millis(pushback.to_str().unwrap().parse().unwrap());
    assert!(DAY - TIMEOUT < delay && delay <= DAY, "{delay:?}");
}

#[tokio::test(start_paused = true)]
async fn a_dependencys_rate_limit_is_not_laid_at_the_callers_door() {
    let dependency = metered(1, DAY);
    let call = move || dependency.run(async { Ok::<_, Error>(Response::new(Body::empty())) });
    call().await.unwrap();
    let guard = || HttpServerLayer::new(patient_command(Isolation::Semaphore));

    let handle = call.clone();
    let answers = Router::new().route("/", get(async move || handle().await));
    let answered = answers.layer(guard()).oneshot(from("ann")).await.unwrap();
    let fails = guard().layer(service_fn(move |_| call().into_future()));
    let failed = fails.oneshot(from("ann")).await.unwrap();
    assert_eq!([answered.status(), failed.status()], [503, 503]);
}
