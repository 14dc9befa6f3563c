//! A server's handlers that change something run to their end.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, routing::any};
use futures_util::FutureExt;
use http::Request;
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{Instant, sleep},
};
use tower::{ServiceBuilder, ServiceExt};
use tower_hystrix::*;

use crate::support::{
    bodies::pattern,
    clients::{plain, request, upload},
    clock::jump,
    commands::count,
    grpc::{Caller, STREAM, UNARY, serve_grpc, unary_route},
    patient::{ISOLATIONS, TIMEOUT, patient, patient_command},
    servers::{Server, serve},
    times::DAY,
    upstream::Script,
    waiting::{Signal, until},
};

/// A handler that charges a card through a command of its own, and then saves the order.
#[derive(Clone, Default)]
struct Shop {
    steps: Arc<Mutex<Vec<&'static str>>>,
    charging: Signal,
    card_answers: Signal,
    ended: Signal,
}

impl Shop {
    fn router(&self, card: Command) -> Router {
        let shop = self.clone();
        let handler = async move |_body: String| {
            let (_ended, bank) = (shop.ended.on_drop(), shop.clone());
            let charge = async move {
                bank.steps.lock().unwrap().push("charge");
                bank.charging.raise();
                bank.card_answers.wait().await;
                Ok::<_, Error>(())
            };
            card.run(charge).await?;
            shop.steps.lock().unwrap().push("order");
            Ok::<_, Error>("thanks")
        };
        Router::new().route("/", any(handler))
    }

    async fn serve(&self, layer: HttpServerLayer) -> Server {
        let card = Registry::new().command_with("card", |it| it.timeout(DAY));
        serve(self.router(card.unwrap()).layer(layer)).await
    }

    async fn steps_in_the_end(&self) -> Vec<&'static str> {
        self.card_answers.raise();
        self.ended.wait().await;
        self.steps.lock().unwrap().clone()
    }

    /// Lets a request time out while the card is being charged.
    async fn time_out(&self, request: reqwest::Request) {
        let call = tokio::spawn(plain().execute(request));
        self.charging.wait().await;
        jump(TIMEOUT).await;
        assert_eq!(call.await.unwrap().unwrap().status(), 504);
    }
}

/// No test waits for the real limit to pass.
fn guard(stack: impl HttpStack) -> HttpServerLayer {
    HttpServerLayer::new(stack).finish_timeout(DAY)
}

fn ask(method: &str) -> Request<Body> {
    Request::builder()
        .method(method)
        .body(Body::empty())
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn by_default_a_slow_charge_gives_a_504_one_charge_and_one_order() {
    let (registry, shop) = (Registry::adaptive(), Shop::default());
    let card = registry.command_with("card", |it| it.timeout(Duration::from_secs(10)));
    let layer = HttpServerLayer::new(registry.keyed("api", by_route));
    let (app, began) = (shop.router(card.unwrap()).layer(layer), Instant::now());
    assert_eq!(app.oneshot(ask("POST")).await.unwrap().status(), 504);
    assert_eq!(began.elapsed(), Duration::from_secs(1));

    registry
        .drain(Duration::from_millis(500))
        .await
        .unwrap_err();
    shop.card_answers.raise();
    registry.drain(Duration::from_secs(1)).await.unwrap();
    assert_eq!(*shop.steps.lock().unwrap(), ["charge", "order"]);
}

#[tokio::test]
async fn a_write_finishes_after_its_504_and_keeps_its_permit_or_thread() {
    for (isolation, method) in ISOLATIONS
        .into_iter()
        .flat_map(|it| ["POST", "PUT", "PATCH", "DELETE"].map(|method| (it, method)))
    {
        let (registry, shop) = (Registry::new(), Shop::default());
        registry
            .configure_thread_pool("api", |it| it.core_size(1))
            .unwrap();
        let one = |it| patient(it).isolation(isolation).max_concurrent_requests(1);
        let api = registry.command_with("api", one).unwrap();
        let server = shop.serve(guard(api.clone())).await;
        shop.time_out(request(method, server.url("/"))).await;
        assert_eq!(
            plain().get(server.url("/")).send().await.unwrap().status(),
            503
        );
        assert_eq!(api.snapshot().running, 1);

        assert_eq!(shop.steps_in_the_end().await, ["charge", "order"]);
        registry.drain(Duration::from_secs(60)).await.unwrap();
        assert_eq!(
            (count(&api, Event::Timeout), count(&api, Event::Success)),
            (1, 0)
        );
    }
}

#[tokio::test]
async fn so_does_one_under_plain_layers_whose_body_was_long() {
    let (semaphore, shop) = (SemaphoreBulkheadLayer::new(1), Shop::default());
    let stack = ServiceBuilder::new().layer(TimeoutLayer::new(TIMEOUT));
    let server = shop.serve(guard(stack.layer(semaphore.clone()))).await;
    let post = plain().post(server.url("/")).body("x".repeat(1 << 20));
    let call = tokio::spawn(post.send());
    shop.charging.wait().await;
    // The time that the upload took comes on top.
    jump(TIMEOUT * 2).await;
    assert_eq!(call.await.unwrap().unwrap().status(), 504);
    assert_eq!(semaphore.in_use(), 1);
    assert_eq!(shop.steps_in_the_end().await, ["charge", "order"]);
    until(|| semaphore.in_use() == 0).await;
}

#[tokio::test]
async fn a_write_finishes_when_its_client_hangs_up() {
    for isolation in ISOLATIONS {
        let (api, shop) = (patient_command(isolation), Shop::default());
        let server = shop.serve(guard(api.clone())).await;
        let mut client = TcpStream::connect(&server.base["http://".len()..])
            .await
            .unwrap();
        let post = b"POST / HTTP/1.1\r\nhost: shop\r\ncontent-length: 2\r\n\r\n{}";
        client.write_all(post).await.unwrap();
        shop.charging.wait().await;
        drop(client);
        until(|| api.snapshot().total.calls() == 1).await;
        assert_eq!(api.snapshot().running, 1);
        assert_eq!(shop.steps_in_the_end().await, ["charge", "order"]);
        until(|| api.snapshot().running == 0).await;
    }
}

#[tokio::test]
async fn a_read_is_dropped_and_a_rule_of_ones_own_replaces_the_methods() {
    for (method, is_turned_around, steps) in [
        ("GET", false, &["charge"][..]),
        ("POST", true, &["charge"]),
        ("GET", true, &["charge", "order"]),
    ] {
        let (layer, shop) = (
            guard(patient_command(Isolation::Semaphore)),
            Shop::default(),
        );
        let layer = match is_turned_around {
            true => layer.finish_if(|request| request.method().is_safe()),
            false => layer,
        };
        let server = shop.serve(layer).await;
        shop.time_out(request(method, server.url("/"))).await;
        assert_eq!(shop.steps_in_the_end().await, steps);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_write_is_dropped_after_ten_minutes() {
    let api = Registry::new().command("api");
    let app = Router::new().route("/", any(pending::<()>));
    let app = app.layer(HttpServerLayer::new(api.clone()));
    assert_eq!(app.oneshot(ask("POST")).await.unwrap().status(), 504);
    sleep(Duration::from_millis(599_990)).await;
    assert_eq!(api.snapshot().permits_in_use, 1);
    sleep(Duration::from_millis(20)).await;
    assert_eq!(
        (api.snapshot().permits_in_use, api.snapshot().running),
        (0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_body_has_stalled_is_dropped_at_once() {
    let (api, shop) = (Registry::new().command("api"), Shop::default());
    let app = shop
        .router(api.clone())
        .layer(HttpServerLayer::new(api.clone()));
    let (_sender, body) = upload();
    let response = app.oneshot(Request::post("/").body(body).unwrap()).await;
    assert_eq!(response.unwrap().status(), 408);
    assert_eq!(
        (api.snapshot().permits_in_use, api.snapshot().running),
        (0, 0)
    );
}

#[tokio::test]
async fn a_write_that_first_reads_its_body_after_the_504_gets_to_its_end() {
    for (length, expect) in [(70_000, None), (100, Some("100-continue"))] {
        let (script, read) = (Script::default(), Arc::new(Mutex::new(None)));
        let (steps, seen) = (script.clone(), read.clone());
        let handler = async move |body: axum::body::Body| {
            steps.hold().await;
            let bytes = axum::body::to_bytes(body, usize::MAX).await;
            *seen.lock().unwrap() = bytes.ok().map(|it| it.len());
            steps.arrived.raise();
        };
        let guard = HttpServerLayer::new(patient_command(Isolation::Semaphore));
        let server = serve(Router::new().route("/", any(handler)).layer(guard)).await;
        let client = reqwest::Client::builder()
            .no_proxy()
            .pool_idle_timeout(None);
        let client = client.build().unwrap();
        let request = client.post(server.url("/")).body(pattern(length));
        let request = expect
            .into_iter()
            .fold(request, |it, value| it.header("expect", value));
        let expire = async {
            script.arrived.wait().await;
            jump(TIMEOUT + Duration::from_secs(1)).await;
        };
        assert_eq!(
            tokio::join!(request.send(), expire).0.unwrap().status(),
            504
        );
        script.go_on.raise();
        tokio::time::timeout(Duration::from_secs(20), script.arrived.wait())
            .await
            .unwrap();
        assert_eq!(*read.lock().unwrap(), Some(length));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_does_not_wait_for_the_rest_of_its_body_finishes() {
    let (registry, saved) = (Registry::adaptive(), Arc::new(Mutex::new(false)));
    let mark = saved.clone();
    let handler = async move |_unread: axum::body::Body| {
        sleep(Duration::from_secs(3)).await;
        *mark.lock().unwrap() = true;
    };
    let guard = HttpServerLayer::new(registry.command("api"));
    let app = Router::new().route("/", any(handler)).layer(guard);
    let (_sender, body) = upload();
    let response = app.oneshot(Request::post("/").body(body).unwrap()).await;
    assert_eq!(response.unwrap().status(), 504);
    registry.drain(DAY).await.unwrap();
    assert!(*saved.lock().unwrap());
}

#[tokio::test]
async fn a_rule_of_ones_own_picks_the_grpc_handlers_that_finish() {
    for (named, steps) in [(UNARY, &["order"][..]), (STREAM, &[])] {
        let shop = Shop::default();
        let for_handler = shop.clone();
        let routes = unary_route(move || {
            let shop = for_handler.clone();
            async move {
                let _ended = shop.ended.on_drop();
                shop.charging.raise();
                shop.card_answers.wait().await;
                shop.steps.lock().unwrap().push("order");
                Ok("thanks".to_owned())
            }
        });
        let guard = GrpcServerLayer::new(patient_command(Isolation::Semaphore))
            .finish_if(move |request| request.uri().path() == named)
            .finish_timeout(DAY);
        let server = serve_grpc(routes, Some(guard)).await;

        let call = tokio::spawn(Caller::plain(&server).unary("order"));
        shop.charging.wait().await;
        jump(TIMEOUT).await;
        let status = call.await.unwrap().unwrap_err();
        assert_eq!(status.code(), tonic::Code::DeadlineExceeded);
        assert_eq!(shop.steps_in_the_end().await, steps);
    }
}

#[tokio::test(start_paused = true)]
async fn a_grpc_handler_ends_unless_its_callers_own_timeout_passes() {
    for (allowed, is_named, is_credited) in [
        (None, false, true),
        (Some(10_000), false, true),
        (Some(1200), false, false),
        (Some(500), false, false),
        (Some(500), true, true),
    ] {
        let (registry, credited) = (Registry::adaptive(), Arc::new(Mutex::new(None)));
        let mark = credited.clone();
        let routes = unary_route(move || {
            let mark = mark.clone();
            async move {
                sleep(Duration::from_millis(1500)).await;
                *mark.lock().unwrap() = Some(time_left());
                Ok(String::new())
            }
        });
        let mut guard = GrpcServerLayer::new(registry.command("api"));
        if is_named {
            guard = guard.finish_if(|_| true);
        }
        let server = tower::Layer::layer(&guard, routes);
        let caller = Caller::over(tower::util::MapErr::new(server, Error::failure));
        let mut request = tonic::Request::new(String::new());
        if let Some(millis) = allowed {
            request.set_timeout(Duration::from_millis(millis));
        }
        let status = caller.call(UNARY, request).await.unwrap_err();
        assert_eq!(status.code(), tonic::Code::DeadlineExceeded);

        registry.drain(DAY).await.unwrap();
        let left = (allowed == Some(10_000)).then(|| Duration::from_millis(8490));
        assert_eq!(
            *credited.lock().unwrap(),
            is_credited.then_some(left),
            "{allowed:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_of_any_method_may_take_minutes() {
    for method in ["POST", "MOVE"] {
        let (registry, saved) = (Registry::adaptive(), Arc::new(Mutex::new(false)));
        let mark = saved.clone();
        let handler = async move || {
            sleep(Duration::from_secs(590)).await;
            *mark.lock().unwrap() = true;
        };
        let guard = HttpServerLayer::new(registry.command("api"));
        let app = Router::new().fallback(handler).layer(guard);
        assert_eq!(app.oneshot(ask(method)).await.unwrap().status(), 504);
        sleep(Duration::from_secs(600)).await;
        assert!(*saved.lock().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn drain_reports_the_work_that_is_cut_while_it_waits() {
    let (registry, other) = (Registry::adaptive(), Registry::adaptive());
    let app = Router::new().route("/", any(pending::<()>));
    let app = app.layer(HttpServerLayer::new(registry.command("api")));
    assert_eq!(app.oneshot(ask("POST")).await.unwrap().status(), 504);
    sleep(Duration::from_secs(599)).await;
    let (ours, others) = tokio::join!(registry.drain(DAY), other.drain(DAY));
    assert_eq!(
        ours.unwrap_err().to_string(),
        "work was dropped at its `finish_timeout`: 1 in command `api`"
    );
    others.unwrap();
    registry.drain(DAY).await.unwrap();
}

#[tokio::test]
async fn drain_reports_work_that_is_cut_on_a_pool() {
    let (registry, shop) = (Registry::new(), Shop::default());
    let api = registry.command_with("api", |it| patient(it).isolation(Isolation::Thread));
    let layer = HttpServerLayer::new(api.unwrap()).finish_timeout(TIMEOUT);
    let server = shop.serve(layer).await;
    shop.time_out(request("POST", server.url("/"))).await;
    let mut drain = Box::pin(registry.drain(Duration::MAX));
    assert!((&mut drain).now_or_never().is_none());
    // The pool's thread sets its timer when it gets round to it.
    while shop.ended.wait().now_or_never().is_none() {
        jump(TIMEOUT).await;
        sleep(Duration::from_millis(10)).await;
    }
    let message = drain.await.unwrap_err().to_string();
    assert!(
        message.contains("`finish_timeout`: 1 in pool `api`"),
        "{message}"
    );
}
