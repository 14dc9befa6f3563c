//! What the server gives the page. `tests/browser` looks at the page itself.

use axum::{Router, body::Body, extract::State, routing::get};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::time::advance;
use tower::ServiceExt;
use tower_hystrix::*;

use crate::calls::*;

async fn fetch(router: &Router, uri: &str) -> Response<Bytes> {
    let request = Request::get(uri).body(Body::empty()).unwrap();
    let (head, body) = router.clone().oneshot(request).await.unwrap().into_parts();
    Response::from_parts(head, body.collect().await.unwrap().to_bytes())
}

async fn fetch_json(router: &Router, uri: &str) -> Value {
    serde_json::from_slice(fetch(router, uri).await.body()).unwrap()
}

#[tokio::test]
async fn it_mounts_beside_an_applications_own_routes_state_and_fallback() {
    let registry = Registry::new();
    let router = Router::new()
        .route(
            "/own",
            get(|State(name): State<&'static str>| async move { name }),
        )
        .fallback(|| async { StatusCode::IM_A_TEAPOT })
        .merge(registry.dashboard())
        .nest("/a/b", registry.dashboard())
        .nest("/slash/", registry.dashboard())
        .nest_service("/either", registry.dashboard())
        .with_state("own");
    for page in [
        "/",
        "/a/b",
        "/slash/",
        "/either",
        "/either/",
        "/?utm_source=mail",
    ] {
        assert!(
            fetch(&router, page)
                .await
                .body()
                .starts_with(b"<!doctype html>"),
            "{page}"
        );
    }
    assert_eq!(fetch(&router, "/own").await.body(), "own");
    assert_eq!(
        fetch(&router, "/other").await.status(),
        StatusCode::IM_A_TEAPOT
    );
}

#[tokio::test]
async fn it_is_read_only_and_under_a_strict_policy() {
    let router = Registry::new().dashboard();
    for part in ["", "style", "script", "icon", "figures"] {
        let response = fetch(&router, &format!("/?part={part}")).await;
        let policy = response.headers()["content-security-policy"]
            .to_str()
            .unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert_eq!(response.headers()["x-content-type-options"], "nosniff");
    }
    let post = Request::post("/").body(Body::empty()).unwrap();
    assert_eq!(
        router.oneshot(post).await.unwrap().status(),
        StatusCode::METHOD_NOT_ALLOWED
    );
}

#[tokio::test(start_paused = true)]
async fn settings_come_only_with_the_details() {
    let registry = Registry::new();
    registry
        .command_with("a&b #1", |it| it.timeout(ms(250)))
        .unwrap();
    let router = registry.dashboard();
    let overview = fetch(&router, "/?part=figures").await.into_body();
    assert!(overview.len() < 500, "{overview:?}");

    let details = fetch_json(&router, "/?part=details&kind=command&name=a%26b+%231").await;
    let timeout = json!({
        "property": "execution.isolation.thread.timeoutInMilliseconds",
        "value": "250",
        "source": "code",
    });
    assert!(details["settings"].as_array().unwrap().contains(&timeout));
}

#[tokio::test(start_paused = true)]
async fn asking_for_a_command_does_not_make_it() {
    let registry = Registry::new();
    let response = fetch(
        &registry.dashboard(),
        "/?part=details&kind=command&name=new",
    )
    .await;
    assert_eq!(response.status(), StatusCode::NOT_FOUND);
    assert!(registry.snapshot().commands.is_empty());
}

#[tokio::test(start_paused = true)]
async fn all_viewers_share_one_rendering_a_tick() {
    let registry = Registry::new();
    let (users, router) = (registry.command("users"), registry.dashboard());
    let total = async || fetch_json(&router, "/?part=figures").await["commands"][0]["total"].take();
    assert_eq!(total().await, 0);
    succeed(&users, 1).await;
    assert_eq!(total().await, 0);
    advance(ms(500)).await;
    assert_eq!(total().await, 1);
}

#[tokio::test(start_paused = true)]
async fn an_errors_own_text_is_sent_only_where_it_was_asked_for() {
    let registry = Registry::new();
    let users = registry.command("users");
    for name in ["Ada Lovelace", "Ada Byron"] {
        let call = users.run(async move { Err::<(), _>(format!("no user {name}")) });
        call.fallback(|_| Err("no guest Ada".into()))
            .await
            .unwrap_err();
    }
    let page = registry.dashboard();
    let router = Router::new()
        .nest("/private", page.clone().layer(telemetry::ShowErrorText))
        .nest("/public", page);
    for part in ["figures", "details&kind=command&name=users"] {
        for (path, has_text) in [("private", true), ("public", false)] {
            let text = fetch_json(&router, &format!("/{path}?part={part}"))
                .await
                .to_string();
            assert_eq!(text.contains("Ada"), has_text, "{text}");
        }
    }
}
