//! A command for each route, method or host.

use tonic::{Code, Request};
use tower_hystrix::*;

use crate::support::{
    adapters::{ADAPTERS, Client},
    clients::{plain, request},
    commands::keys,
    grpc::{Caller, grpc_upstream},
    patient::{ISOLATIONS, VOLUME, patient},
    servers::{dead_port, serve},
    upstream::{Script, upstream},
};

#[tokio::test]
async fn a_failing_route_affects_no_other_and_a_client_cannot_add_keys() {
    for isolation in ISOLATIONS {
        let registry = Registry::new();
        let keyed = registry
            .keyed("api", by_route)
            .settings(|it| patient(it).isolation(isolation))
            .unwrap();
        let api = axum::Router::new().nest("/v1", Script::default().router());
        let server = serve(api.layer(HttpServerLayer::new(keyed))).await;
        let status = async |method, path: &str| {
            plain()
                .execute(request(method, server.url(path)))
                .await
                .unwrap()
                .status()
        };
        for code in [500, 502, 504, 507] {
            assert_eq!(status("GET", &format!("/v1/status/{code}")).await, code);
        }
        assert_eq!(status("GET", "/v1/status/200").await, 503);
        for method in ["GET", "MADE-UP", "OTHER"] {
            assert_eq!(status(method, "/v1/hit").await, 200);
            assert_eq!(status(method, &format!("/{method}")).await, 404);
        }
        assert_eq!(
            keys(&registry),
            ["api#/v1/hit", "api#/v1/status/{code}", "api#unknown"]
        );
        assert_eq!(
            registry.snapshot().thread_pools.len(),
            usize::from(isolation == Isolation::Thread)
        );
    }
}

#[tokio::test]
async fn a_full_route_leaves_another_its_own_permits() {
    let keyed = Registry::new().keyed("api", by_route);
    let keyed = keyed
        .settings(|it| patient(it).max_concurrent_requests(1))
        .unwrap();
    let script = Script::default();
    let server = serve(script.router().layer(HttpServerLayer::new(keyed))).await;
    let _hung = tokio::spawn(plain().get(server.url("/hang")).send());
    script.arrived.wait().await;
    assert_eq!(
        plain()
            .get(server.url("/hang"))
            .send()
            .await
            .unwrap()
            .status(),
        503
    );
    assert_eq!(
        plain()
            .get(server.url("/hit"))
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
}

#[tokio::test]
async fn a_failing_host_affects_no_other() {
    let ((server, _), (_socket, dead)) = (upstream().await, dead_port());
    for via in ADAPTERS {
        let client = Client::new(
            via,
            Registry::new()
                .keyed("web", by_host)
                .settings(patient)
                .unwrap(),
        );
        for _ in 0..VOLUME {
            client.get(dead.clone()).await.unwrap_err();
        }
        let error = client.get(dead.clone()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ShortCircuited);
        assert_eq!(error.command().unwrap(), dead.replace("http://", "web#"));
        assert_eq!(client.get(server.url("/hit")).await.unwrap().status(), 200);
    }
}

#[test]
fn a_host_has_one_spelling_and_no_credentials() {
    for (url, header, key) in [
        ("https://ann:secret@Example.COM:443/a", "", "example.com"),
        ("http://example.com:443/", "other", "example.com:443"),
        ("http://[::1]:080/", "", "[::1]"),
        ("/a", "Example.com:8080", "example.com:8080"),
        ("/a", "<b> bold", "unknown"),
        ("/a", "", "unknown"),
    ] {
        let request = http::Request::get(url)
            .header("host", header)
            .body(Body::empty());
        assert_eq!(by_host(&request.unwrap()), key);
    }
}

#[tokio::test]
async fn made_up_hosts_stop_at_the_cap_and_are_still_guarded() {
    let registry = Registry::new();
    let keyed = registry
        .keyed("site", by_host)
        .settings(patient)
        .unwrap()
        .max_keys(2);
    let server = serve(
        Script::default()
            .router()
            .layer(HttpServerLayer::new(keyed)),
    )
    .await;
    let mut statuses = Vec::new();
    for host in 0..8 {
        let request = plain()
            .get(server.url("/status/500"))
            .header("host", format!("h{host}"));
        statuses.push(request.send().await.unwrap().status().as_u16());
    }
    assert_eq!(statuses, [500, 500, 500, 500, 500, 500, 503, 503]);
    assert_eq!(keys(&registry), ["site#h0", "site#h1", "site#overflow"]);
}

#[tokio::test]
async fn a_failing_grpc_method_affects_no_other() {
    for is_on_server in [false, true] {
        let registry = Registry::new();
        let keyed = registry
            .keyed("rpc", by_grpc_method)
            .settings(patient)
            .unwrap();
        let (server, script) =
            grpc_upstream(is_on_server.then(|| GrpcServerLayer::new(keyed.clone()))).await;
        let caller = match is_on_server {
            true => Caller::plain(&server),
            false => Caller::guarded(GrpcClientLayer::new(keyed), &server),
        };
        for _ in 0..VOLUME {
            assert_eq!(
                caller.unary("fail 13").await.unwrap_err().code(),
                Code::Internal
            );
        }
        assert_eq!(
            caller.unary("hello").await.unwrap_err().code(),
            Code::Unavailable
        );
        script.go_on.raise();
        caller.stream("second").await.unwrap();
        for path in ["/", "/no-method", "/a%20b/c"] {
            caller
                .clone()
                .call(path, Request::new(String::new()))
                .await
                .unwrap_err();
        }
        assert_eq!(
            keys(&registry),
            [
                "rpc#test.Script/Stream",
                "rpc#test.Script/Unary",
                "rpc#unknown"
            ]
        );
    }
}
