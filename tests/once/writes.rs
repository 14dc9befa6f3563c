//! A write that may have reached one upstream never goes to a second.

use std::{
    future::{pending, ready},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use http::{Request, Response};
use http_body_util::Full;
use hyper_util::{client::legacy::Client as Hyper, rt::TokioExecutor};
use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, retry::Policy, service_fn};
use tower_http::follow_redirect::FollowRedirect;
use tower_hystrix::*;

use crate::support::{
    clients::{plain, request},
    clock::jump,
    commands::count,
    patient::{ISOLATIONS, TIMEOUT, VOLUME, patient_command},
    servers::{dead_port, serve},
    times::DAY,
    upstream::upstream,
    waiting::Signal,
};

/// Counts the requests that its services get.
#[derive(Clone, Default)]
struct Runs(Arc<AtomicUsize>);

impl Runs {
    fn count(&self) -> usize {
        self.0.load(SeqCst)
    }

    fn answering<Req>(
        &self,
        status: u16,
    ) -> impl Service<Req, Response = Response<Body>, Error = BoxError, Future: Send>
    + Clone
    + Send
    + Sync
    + use<Req> {
        let runs = self.0.clone();
        service_fn(move |_| {
            runs.fetch_add(1, SeqCst);
            let response = Response::builder().status(status).body(Body::empty());
            ready(Ok(response.unwrap()))
        })
    }

    fn guarded(&self, status: u16) -> HttpClient {
        HttpClientLayer::new(patient_command(Isolation::Semaphore)).layer(self.answering(status))
    }

    fn upstream(&self, status: u16) -> FallbackLayer<integration::http::UpstreamFallback> {
        FallbackLayer::upstream("http://second".parse().unwrap(), self.guarded(status))
    }
}

fn post(url: &str) -> Request<Body> {
    Request::post(url).body("pay".into()).unwrap()
}

/// Opens `command`'s circuit, and tries once more.
#[derive(Clone)]
struct RetryIntoOpenCircuit(Option<Command>);

impl<Req: Clone, Res> Policy<Req, Res, Error> for RetryIntoOpenCircuit {
    type Future = std::future::Ready<()>;

    fn retry(&mut self, _: &mut Req, _: &mut Result<Res, Error>) -> Option<Self::Future> {
        self.0.take()?.circuit_breaker().force_open();
        Some(ready(()))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        Some(request.clone())
    }
}

#[tokio::test]
async fn a_redirect_to_a_dead_port_does_not_prove_that_nothing_was_sent() {
    let ((first, _), (_socket, dead)) = (upstream().await, dead_port());
    let url = first.url(&format!("/status/303?location={dead}"));
    let second = Runs::default();
    let stack = || {
        let command = patient_command(Isolation::Semaphore);
        command.layer().fallback(second.upstream(200))
    };

    let never = ExponentialBackoff::builder().build_with_max_retries(0);
    let chain = reqwest_middleware::ClientBuilder::new(plain())
        .with(ReqwestMiddleware::new(stack()))
        .with(RetryTransientMiddleware::new_with_policy(never))
        .build();
    let through_chain = chain.post(&url).body("pay").send().await.is_ok();

    let hyper = FollowRedirect::new(Hyper::builder(TokioExecutor::new()).build_http());
    let client = HttpClientLayer::new(stack()).layer(hyper);
    let through_hyper = client.oneshot(post(&url)).await.is_ok();
    assert_eq!(
        (through_chain, through_hyper, second.count()),
        (false, false, 0)
    );
}

#[tokio::test]
async fn a_write_that_a_bare_client_could_not_connect_for_goes_to_the_second_upstream() {
    let (_socket, dead) = dead_port();
    for isolation in ISOLATIONS {
        let second = Runs::default();
        let stack = patient_command(isolation)
            .layer()
            .fallback(second.upstream(200));
        let hyper = Hyper::builder(TokioExecutor::new()).build_http();
        let client = HttpClientLayer::new(stack).layer(hyper);
        assert_eq!(client.oneshot(post(&dead)).await.unwrap().status(), 200);
        assert_eq!(second.count(), 1);
    }
}

#[tokio::test]
async fn a_fallback_around_a_guarded_client_repeats_only_what_is_idempotent() {
    for isolation in ISOLATIONS {
        for (method, repeats) in [("POST", 0), ("PUT", 1)] {
            let (second, arrived) = (Runs::default(), Signal::default());
            let signal = arrived.clone();
            let hung = service_fn(move |_| {
                signal.raise();
                pending::<Result<Response<Body>, Error>>()
            });
            let client = HttpClientLayer::new(TimeoutLayer::new(DAY)).layer(hung);
            let build = move || Request::builder().method(method);
            let expire = async || {
                arrived.wait().await;
                jump(TIMEOUT).await;
            };

            let fallback = FallbackLayer::service(second.answering(200));
            let stack = patient_command(isolation).layer().fallback(fallback);
            let request = build().body(Full::<bytes::Bytes>::from("pay")).unwrap();
            let _ = tokio::join!(stack.layer(client.clone()).oneshot(request), expire());
            assert_eq!(second.count(), repeats, "{isolation:?} {method}");

            let typed = service_fn(move |cents: u32| {
                let request = build().body(Body::from(cents.to_string()));
                client.clone().oneshot(request.unwrap())
            });
            let fallback = FallbackLayer::service(second.answering(200));
            let stack = patient_command(isolation).layer().fallback(fallback);
            let _ = tokio::join!(stack.layer(typed).oneshot(99), expire());
            assert_eq!(second.count(), 2 * repeats, "typed {isolation:?} {method}");
        }
    }
}

#[tokio::test]
async fn a_layer_that_replaces_the_body_does_not_make_a_write_repeatable() {
    let (first, second) = (Runs::default(), Runs::default());
    let stack = ServiceBuilder::new()
        .map_request(|request: Request<Body>| request.map(|_| Body::from("signed")))
        .layer(FallbackLayer::service(second.answering(200)));
    let client = HttpClientLayer::new(stack).layer(first.answering(500));
    assert_eq!(client.oneshot(post("/")).await.unwrap().status(), 500);
    assert_eq!((first.count(), second.count()), (1, 0));
}

#[tokio::test]
async fn a_retry_that_meets_an_open_circuit_does_not_hide_the_attempt_before_it() {
    for isolation in ISOLATIONS {
        let (first, second, command) =
            (Runs::default(), Runs::default(), patient_command(isolation));
        let stack = ServiceBuilder::new()
            .layer(second.upstream(200))
            .map_request(|_: Request<Body>| post("/rebuilt"))
            .retry(RetryIntoOpenCircuit(Some(command.clone())))
            .layer(command);
        let client = HttpClientLayer::new(stack).layer(first.answering(500));
        client.oneshot(post("/")).await.unwrap_err();
        assert_eq!((first.count(), second.count()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_caller_of_a_refused_retry_gets_what_the_attempt_before_it_got() {
    let command = patient_command(Isolation::Semaphore);
    let breaker = command.circuit_breaker().clone();
    let first = Runs::default();
    let failing = first.answering(502).map_request(move |request| {
        breaker.force_open();
        request
    });
    let stack = ServiceBuilder::new()
        .retry(command.retry_policy())
        .layer(command.clone());
    let client = HttpClientLayer::new(stack).layer(failing);
    let request = Request::put("/").body(Body::empty()).unwrap();
    assert_eq!(client.oneshot(request).await.unwrap().status(), 502);
    let counts = [Event::ShortCircuited, Event::ExceptionThrown].map(|it| count(&command, it));
    assert_eq!((first.count(), counts), (1, [1, 1]));
}

#[tokio::test]
async fn a_write_that_failed_at_the_second_upstream_is_not_reported_as_refused() {
    let (second, third) = (Runs::default(), Runs::default());
    let command = patient_command(Isolation::Semaphore);
    command.circuit_breaker().force_open();
    let stack = ServiceBuilder::new()
        .layer(third.upstream(200))
        .layer(command.layer().fallback(second.upstream(500)));
    let server = HttpServerLayer::new(stack).layer(Runs::default().answering(200));
    assert_eq!(server.oneshot(post("/")).await.unwrap().status(), 500);
    assert_eq!((second.count(), third.count()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn work_that_is_left_running_cannot_send_the_write_that_a_fallback_took_over() {
    let (first, second, ended) = (Runs::default(), Runs::default(), Signal::default());
    let (client, signal) = (first.guarded(200), ended.clone());
    let slow = service_fn(move |_: u32| {
        let (client, ended) = (client.clone(), signal.on_drop());
        async move {
            let _ended = ended;
            tokio::time::sleep(Duration::from_secs(2)).await;
            client.oneshot(post("/")).await
        }
    });
    let command = Registry::new().command_with("pay", |it| it.interrupt_on_timeout(false));
    let fallback = FallbackLayer::service(second.answering(200));
    let stack = command.unwrap().layer().fallback(fallback);
    stack.layer(slow).oneshot(99).await.unwrap();
    ended.wait().await;
    assert_eq!((first.count(), second.count()), (0, 1));
}

#[tokio::test]
async fn a_read_is_repeated_whatever_its_handler_has_sent() {
    let (second, client) = (Runs::default(), Runs::default().guarded(500));
    let handler = service_fn(move |_| client.clone().oneshot(post("/search")));
    let fallback = FallbackLayer::service(second.answering(200));
    let server = HttpServerLayer::new(fallback).layer(handler);
    let response = server.oneshot(Request::new(Body::empty())).await.unwrap();
    assert_eq!(response.status(), 200);
}

#[tokio::test]
async fn a_write_gets_503_only_if_its_handler_never_began() {
    let [outer, route, stock] = [(); 3].map(|()| patient_command(Isolation::Semaphore));
    for _ in 0..VOLUME {
        stock.run(ready(Err::<(), _>("down"))).await.unwrap_err();
    }
    let charge_then_reserve = async move || stock.run(ready(Ok::<_, Error>(()))).await;
    let app = axum::Router::new()
        .route("/", axum::routing::any(charge_then_reserve))
        .layer(HttpServerLayer::new(route.clone()))
        .layer(HttpServerLayer::new(outer));
    let server = serve(app).await;
    let answer = async |method| {
        let response = plain().execute(request(method, server.url("/")));
        let response = response.await.unwrap();
        let has_delay = response.headers().contains_key("retry-after");
        (
            response.status().as_u16(),
            has_delay,
            response.text().await.unwrap(),
        )
    };
    let (open, unavailable) = ("the circuit is open", "a dependency is unavailable");
    assert_eq!(answer("GET").await, (503, true, open.into()));
    assert_eq!(answer("POST").await, (502, false, unavailable.into()));
    route.circuit_breaker().force_open();
    assert_eq!(answer("POST").await, (503, false, open.into()));
}

#[tokio::test(start_paused = true)]
async fn a_write_in_a_local_route_is_left_to_finish_and_not_reported_as_refused() {
    let credits = Runs::default();
    let credit = credits.answering(200);
    let slow = service_fn(move |request| {
        let credit = credit.clone();
        async move {
            tokio::time::sleep(Duration::from_secs(6)).await;
            credit.oneshot(request).await
        }
    });
    let command = Registry::new().command("pay");
    command.circuit_breaker().force_open();
    let stack = command
        .layer()
        .fallback(FallbackLayer::forward("/later", slow));
    let server = HttpServerLayer::new(stack).layer(Runs::default().answering(200));
    assert_eq!(server.oneshot(post("/")).await.unwrap().status(), 504);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(credits.count(), 1);
}
