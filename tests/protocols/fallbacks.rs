//! A fixed response, a local route and a second upstream.

use std::future::ready;

use axum::{Extension, Router, extract::Request, routing::any};
use http::StatusCode;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, Via, every_client},
    clients::{http2, plain, request, upload},
    clock::jump,
    commands::count,
    patient::{TIMEOUT, VOLUME, patient_command},
    servers::{dead_port, serve},
    upstream::{Script, upstream},
};

#[tokio::test]
async fn a_fixed_response_answers_each_failure_with_the_requests_url() {
    let (server, _) = upstream().await;
    for (via, command) in every_client() {
        let fixed = FallbackLayer::response(StatusCode::ACCEPTED, "application/json", "[]");
        let client = Client::new(via, command.layer().fallback(fixed));
        for _ in 0..=VOLUME {
            let response = client.get(server.url("/status/500")).await.unwrap();
            assert!(via == Via::Hyper || response.url().path() == "/status/500");
            assert_eq!(response.status(), 202);
            assert_eq!(response.headers()["content-type"], "application/json");
            assert_eq!(response.text().await.unwrap(), "[]");
        }
        assert_eq!(count(&command, Event::ShortCircuited), 1);
    }
}

#[tokio::test]
async fn a_fallback_that_declines_leaves_the_original_response() {
    let (server, _) = upstream().await;
    let client = Client::new(Via::Reqwest, FallbackLayer::with(|error| Err(error.into())));
    assert_eq!(
        client.text(server.url("/status/500")).await,
        "the upstream's words"
    );
}

fn local_route() -> Router {
    let describe = async |Extension(error): Extension<Error>, request: Request| {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, 99).await.ok();
        format!(
            "{:?} {} {} {:?} {body:?}",
            error.kind(),
            head.method,
            head.uri,
            head.headers["x-user"]
        )
    };
    Router::new().route("/sorry", any(describe))
}

#[tokio::test]
async fn a_client_forwards_to_a_local_route() {
    let (server, _) = upstream().await;
    for (via, command) in every_client() {
        let forward = FallbackLayer::forward("/sorry", local_route());
        let client = Client::new(via, command.layer().fallback(forward));
        let request = plain()
            .put(server.url("/status/500?x-a=1"))
            .header("x-user", "ann")
            .body("hi");
        let text = client
            .send(request.build().unwrap())
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        assert_eq!(text, r#"Failure PUT /sorry?x-a=1 "ann" Some(b"hi")"#);
    }
}

#[tokio::test]
async fn a_local_route_gets_a_small_body_and_a_streamed_one_is_not_passed_off_as_empty() {
    let command = patient_command(Isolation::Semaphore);
    command.circuit_breaker().force_open();
    let stack = command
        .layer()
        .fallback(FallbackLayer::forward("/sorry", local_route()));
    let server = serve(
        Script::default()
            .router()
            .layer(HttpServerLayer::new(stack)),
    )
    .await;
    for (body, seen) in [
        ("hi".into(), r#"Some(b"hi")"#),
        ("x".repeat(70_000), "None"),
    ] {
        let request = plain()
            .post(server.url("/status/200"))
            .header("x-user", "ann");
        let text = request
            .body(body)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        assert_eq!(text, format!(r#"ShortCircuited POST /sorry "ann" {seen}"#));
    }
}

fn with_backup(via: Via, primary: &Command, base: String) -> Client {
    let backup = ReqwestLayer::new(patient_command(Isolation::Semaphore)).layer(plain());
    let fallback = FallbackLayer::upstream(base.parse().unwrap(), backup);
    Client::new(via, primary.layer().fallback(fallback))
}

#[tokio::test]
async fn a_second_upstream_gets_the_request_under_its_own_host_and_prefix() {
    let ((_socket, dead), script) = (dead_port(), Script::default());
    let backup = serve(Router::new().nest("/v2", script.router())).await;
    for (via, command) in every_client() {
        let client = with_backup(via, &command, backup.url("/v2/"));
        let request = plain()
            .put(format!("{dead}/echo?a=1"))
            .header("host", "primary")
            .body("hi");
        let response = client.send(request.build().unwrap()).await.unwrap();
        assert_eq!(response.url().as_str(), backup.url("/v2/echo?a=1"));
        assert_eq!(response.text().await.unwrap(), "hi");
        assert!(backup.base.ends_with(&script.last_header("host").unwrap()));
    }
}

#[tokio::test]
async fn a_second_upstream_never_repeats_a_post_or_gets_half_a_stream() {
    let ((primary, _), (backup, script)) = (upstream().await, upstream().await);
    let command = patient_command(Isolation::Semaphore);
    let client = with_backup(Via::Reqwest, &command, backup.base.clone());
    assert_eq!(
        client
            .post(primary.url("/status/500"), "hi".into())
            .await
            .unwrap()
            .status(),
        500
    );

    command.circuit_breaker().force_open();
    client
        .post(primary.url("/echo"), upload().1)
        .await
        .unwrap_err();
    assert_eq!(script.hits(), 0);

    let never_sent = client
        .post(primary.url("/echo"), "hi".into())
        .await
        .unwrap();
    assert_eq!(never_sent.text().await.unwrap(), "hi");
}

#[tokio::test]
async fn when_both_upstreams_fail_the_caller_gets_the_firsts_response() {
    let ((primary, _), (backup, script)) = (upstream().await, upstream().await);
    let command = patient_command(Isolation::Semaphore);
    let client = with_backup(Via::Reqwest, &command, backup.base.clone());
    let response = client.get(primary.url("/status/500")).await.unwrap();
    assert_eq!(response.url().as_str(), primary.url("/status/500"));
    assert_eq!(
        (script.hits(), count(&command, Event::FallbackFailure)),
        (1, 1)
    );
}

#[tokio::test]
async fn a_second_upstream_without_a_host_is_named_as_the_cause() {
    let (_socket, dead) = dead_port();
    let client = with_backup(
        Via::Reqwest,
        &patient_command(Isolation::Semaphore),
        "/v2".to_owned(),
    );
    let error = client.get(dead).await.unwrap_err();
    assert!(
        error.to_string().contains("needs a scheme and a host"),
        "{error}"
    );
}

#[tokio::test]
async fn a_matched_request_can_be_forwarded_into_a_nested_service() {
    let local = Router::new().nest_service("/local", local_route());
    let guard = HttpServerLayer::new(FallbackLayer::forward("/local/sorry", local));
    let server = serve(Script::default().router().layer(guard)).await;
    let request = plain()
        .get(server.url("/status/500"))
        .header("x-user", "ann");
    let text = request.send().await.unwrap().text().await.unwrap();
    assert_eq!(text, r#"Failure GET /sorry "ann" Some(b"")"#);
}

#[tokio::test]
async fn a_local_route_sees_only_its_own_path_parameters() {
    let named = any(async |axum::extract::Path(name): axum::extract::Path<String>| name);
    let fallback =
        FallbackLayer::forward("/sorry/users", Router::new().route("/sorry/{name}", named));
    let app = Router::new().route("/users/{id}", any(StatusCode::BAD_GATEWAY));
    let server = serve(app.layer(HttpServerLayer::new(fallback))).await;
    let response = plain().get(server.url("/users/7")).send().await.unwrap();
    assert_eq!(response.text().await.unwrap(), "users");
}

#[tokio::test]
async fn a_server_sends_a_second_upstream_the_whole_path_and_nothing_of_the_first_hop() {
    let (backup, script) = upstream().await;
    let client = ReqwestLayer::new(patient_command(Isolation::Semaphore)).layer(plain());
    let fallback = FallbackLayer::upstream(backup.base.parse().unwrap(), client);
    let app = Router::new().route("/202", any(StatusCode::BAD_GATEWAY));
    let server =
        serve(Router::new().nest("/status", app.layer(HttpServerLayer::new(fallback)))).await;

    let http2 = http2();
    let hop = plain()
        .get(server.url("/status/202"))
        .header("connection", "x-hop")
        .header("x-hop", "1");
    for request in [http2.get(server.url("/status/202")), hop] {
        let response = request.header("proxy-authorization", "secret").send().await;
        assert_eq!(response.unwrap().status(), 202);
        assert_eq!(
            ["x-hop", "proxy-authorization"].map(|name| script.last_header(name)),
            [None, None]
        );
    }
}

/// What a server whose handler always fails gives for `request`, with a backup under `/public`.
async fn through_backup(
    request: http::request::Builder,
    backup: impl Fn(http::Request<Body>) -> http::response::Builder + Clone + Send + Sync + 'static,
) -> http::Response<axum::body::Body> {
    let backup = service_fn(move |request| ready(backup(request).body(Body::empty())));
    let client = HttpClientLayer::new(patient_command(Isolation::Semaphore)).layer(backup);
    let fallback = FallbackLayer::upstream("http://backup/public".parse().unwrap(), client);
    let app = Router::new().fallback(any(StatusCode::BAD_GATEWAY));
    let app = app.layer(HttpServerLayer::new(fallback));
    let Ok(response) = app.oneshot(request.body(Body::empty()).unwrap()).await;
    response
}

#[tokio::test]
async fn no_request_leaves_a_second_upstreams_base_path() {
    let get = |target| {
        through_backup(http::Request::get(target), |request| {
            http::Response::builder().header("x-target", request.uri().to_string())
        })
    };
    for target in [
        "/files/../../admin",
        "/files/%2e%2e/%2E%2E/admin",
        "/.%2e/admin",
        "/..",
        "/..%2fadmin",
        "/..\\admin",
        "/files%5c..%5C..%5cadmin",
        "/..;x=1/admin",
        "/..%3b/admin",
        "/%252e%252e/admin",
        "/%2525252525252e%2525252525252e/admin",
        "/..%20/admin",
        "/.%09./admin",
        "/..%00x/admin",
        "/..%3f",
        "*",
    ] {
        assert_eq!(get(target).await.status(), 502, "{target}");
    }
    for target in [
        "/",
        "/a..b/..c/.d/./e",
        "/a%2Fb%25;v=1",
        "//other/a",
        "/a?up=../..",
    ] {
        let expected = format!("http://backup/public{target}");
        assert_eq!(get(target).await.headers()["x-target"], expected);
    }
}

#[tokio::test]
async fn nothing_of_the_second_hop_comes_back_to_a_servers_caller() {
    let response = through_backup(http::Request::get("/"), |_| {
        http::Response::builder()
            .version(http::Version::HTTP_10)
            .header("connection", &b"close, \xff, X-Hop"[..])
            .header("x-hop", "1")
            .header("keep-alive", "timeout=5")
            .header("proxy-authenticate", "Basic")
            .header("upgrade", "h2c")
            .header("transfer-encoding", "chunked")
            .header("content-length", "7")
            .header("x-kept", "1")
    });
    let response = response.await;
    assert_eq!(response.version(), http::Version::HTTP_11);
    assert_eq!(
        format!("{:?}", response.headers()),
        r#"{"x-kept": "1", "content-length": "0"}"#
    );
}

#[tokio::test]
async fn a_second_upstream_is_offered_trailers_and_no_transfer_coding() {
    for (sent, passed) in [("gzip, trailers", r#"Some("trailers")"#), ("gzip", "None")] {
        let request = http::Request::get("/").header("te", sent);
        let response = through_backup(request.header("connection", "te"), |request| {
            http::Response::builder().header("x-te", format!("{:?}", request.headers().get("te")))
        });
        assert_eq!(response.await.headers()["x-te"], passed);
    }
}

#[tokio::test]
async fn a_second_upstreams_answer_to_a_head_gains_no_length() {
    let response = through_backup(http::Request::head("/"), |_| http::Response::builder()).await;
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers().get("content-length"), None);
}

#[tokio::test]
async fn a_service_fallback_repeats_only_what_is_idempotent_or_was_never_sent() {
    let (server, script) = upstream().await;
    for (via, command) in every_client() {
        let spare =
            tower::service_fn(async |_| Ok::<_, Error>(http::Response::new("spare".into())));
        let client = Client::new(via, command.layer().fallback(FallbackLayer::service(spare)));
        let status = async |method, path| {
            let call = client.send(request(method, server.url(path)));
            call.await
                .map(|it| it.status().as_u16())
                .map_err(|it| it.kind())
        };
        assert_eq!(status("PUT", "/status/502").await, Ok(200));
        assert_eq!(status("POST", "/status/502").await, Ok(502));
        let expire = async {
            script.arrived.wait().await;
            jump(TIMEOUT).await;
        };
        assert_eq!(
            tokio::join!(status("POST", "/hang"), expire).0,
            Err(ErrorKind::Timeout)
        );
        command.circuit_breaker().force_open();
        assert_eq!(status("POST", "/status/502").await, Ok(200));
    }
}

#[tokio::test]
async fn a_handler_that_passes_on_a_refusal_may_have_acted_and_is_not_run_again() {
    let users = patient_command(Isolation::Semaphore);
    users.circuit_breaker().force_open();
    let handler = tower::service_fn(move |_| {
        users.run(std::future::pending::<Result<http::Response<Body>, Error>>())
    });
    let spare = tower::service_fn(async |_| Ok::<_, Error>(http::Response::new("spare".into())));
    let server = HttpServerLayer::new(FallbackLayer::service(spare)).layer(handler);
    let request = http::Request::post("/").body(Body::empty()).unwrap();
    let response = tower::ServiceExt::oneshot(server, request).await.unwrap();
    assert_eq!(response.status(), 502);
}
