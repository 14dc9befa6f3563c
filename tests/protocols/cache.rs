//! The HTTP request cache.

use axum::{Router, routing::get};
use futures_util::future::join_all;
use tower::{Layer, ServiceExt};
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, Via, every_client},
    bodies::pattern,
    clients::{plain, request},
    commands::count,
    patient::{ISOLATIONS, patient_command},
    servers::serve,
    times::DAY,
    upstream::upstream,
    work::in_scope,
};

fn cached(via: Via, command: &Command) -> Client {
    Client::new(via, command.layer().cache(HttpCacheLayer::new()))
}

#[tokio::test]
async fn identical_gets_make_one_call_and_each_caller_gets_a_whole_response() {
    for (via, command) in every_client() {
        let ((server, script), client) = (upstream().await, cached(via, &command));
        let url = server.url("/bytes/200/200000");
        in_scope(async {
            let mut responses = join_all((0..3).map(|_| client.get(url.clone()))).await;
            responses.push(client.get(url.clone()).await);
            for response in responses {
                let response = response.unwrap();
                assert!(via == Via::Hyper || response.url().as_str() == url);
                assert!(response.bytes().await.unwrap() == pattern(200_000));
            }
        })
        .await;
        assert_eq!(script.hits(), 1);
        assert_eq!(count(&command, Event::ResponseFromCache), 3);

        client.get(url).await.unwrap();
        assert_eq!(script.hits(), 2, "nothing is cached outside a scope");
    }
}

#[tokio::test]
async fn a_failing_response_is_shared_whole_but_not_kept() {
    for (via, command) in every_client() {
        let ((server, script), client) = (upstream().await, cached(via, &command));
        in_scope(async {
            let calls = join_all((0..3).map(|_| client.text(server.url("/held/500"))));
            let (texts, ()) = tokio::join!(biased; calls, async { script.go_on.raise() });
            assert_eq!((texts, script.hits()), (vec!["held".to_owned(); 3], 1));
            script.go_on.raise();
            client.text(server.url("/held/500")).await;
        })
        .await;
        assert_eq!(script.hits(), 2);
    }
}

#[tokio::test]
async fn a_response_too_large_to_keep_reaches_every_caller_whole() {
    const LENGTH: usize = 3 << 20;
    for (via, command) in every_client() {
        let ((server, script), client) = (upstream().await, cached(via, &command));
        for code in [200, 500] {
            let calls = (0..3).map(async |_| {
                let response = client
                    .get(server.url(&format!("/bytes/{code}/{LENGTH}")))
                    .await
                    .unwrap();
                assert_eq!(response.status(), code);
                assert!(response.bytes().await.unwrap() == pattern(LENGTH));
            });
            in_scope(join_all(calls)).await;
        }
        assert_eq!(script.hits(), 6);
    }
}

#[tokio::test]
async fn the_others_are_answered_when_the_first_caller_leaves() {
    for (via, command) in every_client() {
        let ((server, script), client) = (upstream().await, cached(via, &command));
        let scope = RequestScope::new();
        let first = tokio::spawn(scope.run(client.get(server.url("/held/200"))));
        script.arrived.wait().await;
        let mut second = Box::pin(scope.run(client.text(server.url("/held/200"))));
        assert!(futures_util::poll!(&mut second).is_pending());
        first.abort();
        first.await.unwrap_err();
        (0..2).for_each(|_| script.go_on.raise());
        assert_eq!(second.await, "held");
    }
}

#[tokio::test]
async fn any_header_but_a_tracing_one_separates_requests() {
    let (server, script) = upstream().await;
    let client = cached(Via::Reqwest, &patient_command(Isolation::Semaphore));
    let calls_made = async |name: &str, values: [&str; 2]| {
        let before = script.hits();
        in_scope(async {
            for value in values {
                let request = plain().get(server.url("/hit")).header(name, value);
                client.send(request.build().unwrap()).await.unwrap();
            }
        })
        .await;
        script.hits() - before
    };
    for name in [
        "authorization",
        "cookie",
        "x-api-key",
        "accept",
        "accept-language",
        "range",
        "baggage",
    ] {
        assert_eq!(calls_made(name, ["a", "A"]).await, 2, "{name}");
        assert_eq!(calls_made(name, ["a", "a"]).await, 1, "{name}");
    }
    for name in ["traceparent", "x-request-id"] {
        assert_eq!(calls_made(name, ["a", "b"]).await, 1, "{name}");
    }
    assert_eq!(
        calls_made("cache-control", ["max-age=0, No-Cache"; 2]).await,
        2
    );
}

#[test]
fn a_key_is_for_a_plain_read_and_holds_the_credentials_in_its_url() {
    let key = |builder: http::request::Builder, body: &'static str| {
        HttpCacheKey::of(&builder.body(Body::from(body)).unwrap())
    };
    let get = |url: &str| key(http::Request::get(url), "").unwrap();
    assert_ne!(
        get("http://ann:secret@host/"),
        get("http://ann:SECRET@host/")
    );
    assert_ne!(get("http://host/?token=1"), get("http://host/?token=2"));
    assert_ne!(get("http://host/"), get("https://host/"));
    assert_ne!(Some(get("/")), key(http::Request::head("/"), ""));
    assert!(!format!("{:?}", get("http://ann:secret@host/?token=secret")).contains("secret"));

    assert_eq!(key(http::Request::post("/"), ""), None);
    assert_eq!(key(http::Request::get("/"), "a query"), None);
    assert_eq!(
        key(http::Request::get("/").header("upgrade", "websocket"), ""),
        None
    );

    let with = |headers: [(&str, &str); 2]| {
        key(
            headers
                .into_iter()
                .fold(http::Request::get("/"), |it, (name, value)| {
                    it.header(name, value)
                }),
            "",
        )
    };
    assert_eq!(
        with([("a", "1"), ("b", "2")]),
        with([("b", "2"), ("a", "1")])
    );
    assert_ne!(
        with([("a", "1"), ("a", "2")]),
        with([("a", "2"), ("a", "1")])
    );
}

#[tokio::test]
async fn clients_with_credentials_of_their_own_never_share() {
    let (server, script) = upstream().await;
    let layer = ReqwestLayer::new(HttpCacheLayer::new());
    in_scope(async {
        for user in ["ann", "bob"] {
            let headers = [(http::header::AUTHORIZATION, user.parse().unwrap())]
                .into_iter()
                .collect();
            let client = reqwest::Client::builder()
                .no_proxy()
                .default_headers(headers)
                .build()
                .unwrap();
            layer
                .layer(client)
                .oneshot(request("GET", server.url("/hit")))
                .await
                .unwrap();
            assert_eq!(script.last_header("authorization").unwrap(), user);
        }
    })
    .await;
}

#[tokio::test]
async fn a_nested_routers_prefix_separates_requests() {
    let profile = async |axum::extract::Path(tenant): axum::extract::Path<String>| tenant;
    let inner = Router::new().route("/profile", get(profile));
    let app = Router::new().nest(
        "/{tenant}",
        inner.layer(HttpServerLayer::new(HttpCacheLayer::new())),
    );
    in_scope(async {
        for tenant in ["ann", "bob"] {
            let request = http::Request::get(format!("/{tenant}/profile")).body(Body::empty());
            let body = app
                .clone()
                .oneshot(request.unwrap())
                .await
                .unwrap()
                .into_body();
            assert_eq!(axum::body::to_bytes(body, 9).await.unwrap(), tenant);
        }
    })
    .await;
}

#[tokio::test]
async fn a_write_invalidates_its_path_and_no_other() {
    for (via, command) in every_client() {
        let ((server, script), client) = (upstream().await, cached(via, &command));
        let read_all = async || {
            for path in ["/hit", "/hit?page=2", "/echo"] {
                client.text(server.url(path)).await;
            }
        };
        in_scope(async {
            read_all().await;
            for method in ["POST", "PUT", "PATCH", "DELETE"] {
                client
                    .send(request(method, server.url("/hit")))
                    .await
                    .unwrap();
                let before = script.hits();
                read_all().await;
                assert_eq!(script.hits() - before, 2, "{method}");
            }
        })
        .await;
    }
}

#[tokio::test]
async fn nothing_crosses_between_inbound_requests_on_one_connection() {
    for isolation in ISOLATIONS {
        for builder in [
            reqwest::Client::builder(),
            reqwest::Client::builder().http2_prior_knowledge(),
        ] {
            let (backend, script) = upstream().await;
            let (client, url) = (
                cached(Via::Reqwest, &patient_command(isolation)),
                backend.url("/hit"),
            );
            let twice =
                async move || client.text(url.clone()).await + ", " + &client.text(url).await;
            let app = Router::new()
                .route("/", get(twice))
                .layer(HttpServerLayer::new(patient_command(isolation)))
                .layer(RequestScopeLayer::new());
            let (server, caller) = (serve(app).await, builder.no_proxy().build().unwrap());
            let fetch = async || {
                caller
                    .get(server.url("/"))
                    .send()
                    .await
                    .unwrap()
                    .text()
                    .await
                    .unwrap()
            };

            assert_eq!(fetch().await, "hit 1, hit 1");
            assert_eq!(fetch().await, "hit 2, hit 2");
            join_all((0..5).map(|_| fetch())).await;
            assert_eq!(script.hits(), 7);
        }
    }
}

#[tokio::test]
async fn a_response_that_says_to_ask_again_is_not_kept() {
    for (via, command) in every_client() {
        let ((server, script), client) = (upstream().await, cached(via, &command));
        in_scope(async {
            for path in ["/status/429", "/status/408", "/status/404"].repeat(2) {
                client.text(server.url(path)).await;
            }
        })
        .await;
        assert_eq!(script.hits(), 5);
    }
}

#[tokio::test]
async fn requests_with_different_timeouts_of_their_own_do_not_share() {
    let ((server, script), command) = (upstream().await, patient_command(Isolation::Semaphore));
    let client = cached(Via::Reqwest, &command);
    in_scope(async {
        for timeout in [None, Some(DAY), Some(DAY), Some(2 * DAY)] {
            let mut request = request("GET", server.url("/hit"));
            *request.timeout_mut() = timeout;
            client.send(request).await.unwrap();
        }
    })
    .await;
    assert_eq!(script.hits(), 3);
}

#[tokio::test]
async fn a_response_that_forbids_reuse_goes_to_one_caller() {
    for (via, command) in every_client() {
        let ((server, script), client) = (upstream().await, cached(via, &command));
        for (header, calls) in [
            ("cache-control=no-store", 3),
            ("cache-control=no-cache", 3),
            ("cache-control=max-age=0,must-revalidate", 3),
            ("vary=*", 3),
            ("vary=accept,X-Request-Id", 3),
            ("vary=accept", 1),
            ("cache-control=max-age=3600", 1),
            ("cache-control=private,s-maxage=0,proxy-revalidate", 1),
        ] {
            let (url, before) = (server.url(&format!("/status/200?{header}")), script.hits());
            in_scope(async {
                tokio::join!(client.text(url.clone()), client.text(url.clone()));
                client.text(url).await;
            })
            .await;
            assert_eq!(script.hits() - before, calls, "{header}");
        }
    }
}

#[tokio::test]
async fn a_request_that_limits_its_answers_age_skips_the_cache() {
    let (server, script) = upstream().await;
    let client = cached(Via::Reqwest, &patient_command(Isolation::Semaphore));
    for (name, value) in [
        ("cache-control", "max-age=0"),
        ("cache-control", "min-fresh=5"),
        ("pragma", "no-cache"),
    ] {
        let before = script.hits();
        in_scope(async {
            for _ in 0..2 {
                let request = plain().get(server.url("/hit")).header(name, value);
                client.send(request.build().unwrap()).await.unwrap();
            }
        })
        .await;
        assert_eq!(script.hits() - before, 2, "{value}");
    }
}
