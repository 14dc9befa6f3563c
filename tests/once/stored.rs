//! What is stored is provably its request's, and a write outdates it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::{Router, routing::get};
use futures_util::FutureExt;
use http::{HeaderName, Request, Response};
use hyper_util::{client::legacy::Client as Hyper, rt::TokioExecutor};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_http::follow_redirect::FollowRedirect;
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, Via},
    clients::plain,
    patient::{ISOLATIONS, patient_command},
    upstream::{Script, upstream},
    waiting::until,
};

fn last_good(command: &Command) -> impl HttpStack + use<> {
    let fallback = FallbackLayer::last_good_response(HttpCacheKey::of);
    command.layer().fallback(fallback)
}

fn empty(method: &str, url: &str) -> Request<Body> {
    let request = Request::builder().method(method).uri(url);
    request.body(Body::empty()).unwrap()
}

#[tokio::test]
async fn a_response_that_varies_by_a_header_added_further_in_is_not_stored() {
    let (server, _) = upstream().await;
    for (vary, is_seen, is_stored) in [
        ("authorization", false, false),
        ("cookie", false, false),
        ("x-api-key", false, false),
        ("x-api-key", true, true),
        ("accept-encoding", false, true),
    ] {
        let (command, name) = (
            patient_command(Isolation::Semaphore),
            HeaderName::from_static(vary),
        );
        let signing = plain().map_request(move |mut request: reqwest::Request| {
            (request.headers_mut().entry(&name)).or_insert("ann".parse().unwrap());
            request
        });
        let client = ReqwestLayer::new(last_good(&command)).layer(signing);
        let account = || match plain().get(server.url(&format!("/status/200?vary={vary}"))) {
            request if is_seen => request.header(vary, "ann"),
            request => request,
        };
        client.send(account()).await.unwrap();
        command.circuit_breaker().force_open();
        assert_eq!(client.send(account()).await.is_ok(), is_stored, "{vary}");
    }
}

#[tokio::test]
async fn a_client_stores_a_call_with_extensions_only_under_a_key_of_the_users_making() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct User(&'static str);
    let user_of = |request: &Request<Body>| request.extensions().get::<User>().cloned();
    let signing = service_fn(move |request| {
        let account = Body::from(user_of(&request).unwrap().0);
        std::future::ready(Ok::<_, Error>(Response::new(account)))
    });
    let account = async |client: &HttpClient, user| {
        let request = Request::get("/account").extension(User(user));
        let call = client.clone().oneshot(request.body(Body::empty()).unwrap());
        Some(call.await.ok()?.body().as_bytes()? == user.as_bytes())
    };

    let command = patient_command(Isolation::Semaphore);
    let key = move |request: &Request<Body>| Some((HttpCacheKey::of(request)?, user_of(request)));
    let by_user = command
        .layer()
        .fallback(FallbackLayer::last_good_response(key));
    let by_user = HttpClientLayer::new(by_user).layer(signing);
    let plain = HttpClientLayer::new(last_good(&command)).layer(signing);
    let cached = HttpClientLayer::new(HttpCacheLayer::new()).layer(signing);
    let calls = async {
        for client in [&by_user, &plain, &cached] {
            assert_eq!(account(client, "ann").await, Some(true));
        }
        command.circuit_breaker().force_open();
        assert_eq!(account(&plain, "bob").await, None);
        assert_eq!(account(&cached, "bob").await, Some(true));
        assert_eq!(account(&by_user, "bob").await, None);
        assert_eq!(account(&by_user, "ann").await, Some(true));
    };
    RequestScope::new().run(calls).await;
}

#[tokio::test]
async fn the_request_cache_keeps_to_the_same_rule() {
    let (server, script) = upstream().await;
    let client = Client::new(Via::Reqwest, HttpCacheLayer::new());
    for (path, hits) in [
        ("/status/200?vary=authorization", 2),
        ("/status/302?location=/hit", 4),
        ("/status/200?vary=accept", 1),
    ] {
        let before = script.hits();
        let twice = async {
            client.text(server.url(path)).await;
            client.text(server.url(path)).await;
        };
        RequestScope::new().run(twice).await;
        assert_eq!(script.hits() - before, hits, "{path}");
    }
}

#[tokio::test]
async fn calls_that_overlap_do_not_share_a_failing_response_that_may_be_private() {
    let (server, script) = upstream().await;
    let client = Client::new(Via::Reqwest, HttpCacheLayer::new());
    let read = || client.text(server.url("/status/500?vary=authorization"));
    RequestScope::new()
        .run(async { tokio::join!(read(), read()) })
        .await;
    assert_eq!(script.hits(), 2);
}

#[tokio::test]
async fn a_private_response_is_not_handed_on_when_its_caller_has_left() {
    let (server, script) = upstream().await;
    let client = Client::new(Via::Reqwest, HttpCacheLayer::new());
    let read = || Box::pin(client.text(server.url("/status/200?vary=authorization")));
    let both = async {
        let (mut first, mut second) = (read(), read());
        assert!(first.as_mut().now_or_never().is_none());
        assert!(second.as_mut().now_or_never().is_none());
        drop(first);
        second.await;
    };
    RequestScope::new().run(both).await;
    assert_eq!(script.hits(), 2);
}

#[tokio::test]
async fn what_a_redirect_led_to_is_not_stored() {
    let (server, _) = upstream().await;
    let mine = server.url("/status/302?location=/hit&cache-control=private");
    for via in [Via::Reqwest, Via::Middleware] {
        let command = patient_command(Isolation::Semaphore);
        let client = Client::new(via, last_good(&command));
        client.text(mine.clone()).await;
        client.text(server.url("/hit#top")).await;
        command.circuit_breaker().force_open();
        client.get(mine.clone()).await.unwrap_err();
        client.get(server.url("/hit#top")).await.unwrap();
    }

    let command = patient_command(Isolation::Semaphore);
    let hyper = FollowRedirect::new(Hyper::builder(TokioExecutor::new()).build_http());
    let client = HttpClientLayer::new(last_good(&command)).layer(hyper);
    let found = client.clone().oneshot(empty("GET", &mine)).await.unwrap();
    assert_eq!(found.status(), 200);
    command.circuit_breaker().force_open();
    client.oneshot(empty("GET", &mine)).await.unwrap_err();
}

#[tokio::test]
async fn a_delete_outdates_its_path_even_if_its_caller_has_left() {
    for isolation in ISOLATIONS {
        let (command, script) = (patient_command(isolation), Script::default());
        let handler = script.clone();
        let post = get("a post").delete(async move || handler.hold().await);
        let app = Router::new().route("/post", post);
        let app = app.layer(HttpServerLayer::new(last_good(&command)));
        let read = async || app.clone().oneshot(empty("GET", "/post")).await.unwrap();
        let read_in_outage = async || {
            command.circuit_breaker().force_open();
            let status = read().await.status();
            command.circuit_breaker().clear_force();
            status
        };

        read().await;
        tokio::select! {
            _ = app.clone().oneshot(empty("DELETE", "/post")) => unreachable!(),
            () = script.arrived.wait() => {}
        }
        assert_eq!(read_in_outage().await, 503, "while it runs");
        // This read still finds the post.
        read().await;
        script.go_on.raise();
        until(|| command.snapshot().permits_in_use == 0).await;
        assert_eq!(read_in_outage().await, 503, "once it has ended");
    }
}

#[tokio::test]
async fn a_refused_write_outdates_its_path_if_a_fallback_further_out_may_carry_it_out() {
    let (second, _) = upstream().await;
    let client = ReqwestLayer::new(patient_command(Isolation::Semaphore)).layer(plain());
    let base = second.url("/status").parse().unwrap();
    let command = patient_command(Isolation::Semaphore);
    let stored = FallbackLayer::last_good_response(HttpCacheKey::of);
    let stack = ServiceBuilder::new()
        .layer(FallbackLayer::upstream(base, client))
        .layer(command.layer().fallback(stored));
    let app = Router::new()
        .fallback("a post")
        .layer(HttpServerLayer::new(stack));
    let status = async |method| {
        app.clone()
            .oneshot(empty(method, "/202"))
            .await
            .unwrap()
            .status()
    };

    assert_eq!(status("GET").await, 200);
    command.circuit_breaker().force_open();
    assert_eq!(status("GET").await, 200);
    assert_eq!(status("DELETE").await, 202);
    assert_eq!(status("GET").await, 202);
}

#[tokio::test]
async fn a_write_that_fails_outdates_its_path_and_one_that_is_refused_does_not() {
    let (command, is_up) = (
        patient_command(Isolation::Semaphore),
        Arc::new(AtomicBool::new(true)),
    );
    let state = is_up.clone();
    let origin = service_fn(move |_| {
        let answer = state.load(SeqCst).then(Response::<Body>::default);
        std::future::ready(answer.ok_or("the connection broke"))
    });
    let client = ServiceBuilder::new()
        .layer(HttpClientLayer::new(last_good(&command)))
        .service(origin);
    let is_answered = async |method| client.clone().oneshot(empty(method, "/a")).await.is_ok();

    assert!(is_answered("GET").await);
    command.circuit_breaker().force_open();
    assert!(!is_answered("DELETE").await);
    assert!(is_answered("GET").await);

    command.circuit_breaker().clear_force();
    is_up.store(false, SeqCst);
    assert!(!is_answered("DELETE").await);
    assert!(!is_answered("GET").await);
}
