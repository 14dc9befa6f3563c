//! The last-good fallback for HTTP responses: what it stores, and what it answers with.

use std::time::Duration;

use http::{Request, Response};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::{Body, Error, FallbackLayer, HttpCacheKey};

use crate::scripted::ScriptedClient;

async fn with_last_good() -> ScriptedClient {
    let last_good = FallbackLayer::last_good_response(HttpCacheKey::of);
    ScriptedClient::new(|command| command.layer().fallback(last_good)).await
}

#[tokio::test]
async fn a_stale_answer_is_marked_and_reaches_only_its_own_user() {
    let client = with_last_good().await;
    assert!(
        !client
            .get("ann", (200, None))
            .await
            .headers()
            .contains_key("x-fallback")
    );

    assert_eq!(client.get("bob", (500, None)).await.status(), 500);
    let stale = client.get("ann", (500, None)).await;
    assert_eq!(
        (stale.status().as_u16(), stale.url().as_str()),
        (200, &*client.url)
    );
    assert_eq!(stale.headers()["x-fallback"], "stale");
    assert_eq!(stale.text().await.unwrap(), "ann");
}

#[tokio::test]
async fn a_response_that_may_not_be_stored_also_outdates_the_one_before() {
    let client = with_last_good().await;
    let headers = [
        ("set-cookie", "session=1"),
        ("cache-control", "private, No-Store"),
        ("vary", "*"),
    ];
    for answer in headers
        .map(|header| (200, Some(header)))
        .into_iter()
        .chain([(403, None), (404, None)])
    {
        client.get("ann", (200, None)).await;
        client.get("ann", answer).await;
        assert_eq!(
            client.get("ann", (500, None)).await.status(),
            500,
            "{answer:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_holds_64_mib_and_ages_what_it_holds() {
    let last_good =
        FallbackLayer::last_good_response(|request: &Request<Body>| Some(request.uri().clone()));
    let get = |id: u32| Request::get(format!("/{id}")).body(Body::empty()).unwrap();
    let up = last_good.layer(service_fn(|_| async {
        Response::builder()
            .header("age", 5)
            .body(Body::from(vec![0; 1 << 20]))
    }));
    let down = last_good.layer(service_fn(|_| async { Err(Error::failure("down")) }));
    for id in 0..64 {
        up.clone().oneshot(get(id)).await.unwrap();
    }
    tokio::time::advance(Duration::from_secs(60)).await;

    down.clone().oneshot(get(0)).await.unwrap_err();
    assert_eq!(down.oneshot(get(1)).await.unwrap().headers()["age"], "65");
}

#[tokio::test]
async fn a_response_that_only_says_to_ask_again_leaves_the_stored_one() {
    let client = with_last_good().await;
    client.get("ann", (200, None)).await;
    for status in [408, 429] {
        assert_eq!(client.get("ann", (status, None)).await.status(), status);
        assert_eq!(client.get("ann", (500, None)).await.status(), 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_does_not_bring_back_what_a_later_one_removed() {
    let last_good = FallbackLayer::last_good_response(|_: &Request<Body>| Some(()));
    let mut service = last_good.layer(service_fn(|request: Request<Body>| async move {
        Response::builder()
            .status(&request.uri().path()[1..])
            .body(Body::empty())
    }));
    let mut get = |path| service.call(Request::get(path).body(Body::empty()).unwrap());
    let slow = get("/200");
    get("/403").await.unwrap();
    slow.await.unwrap();
    get("/down").await.unwrap_err();

    get("/200").await.unwrap();
    assert_eq!(get("/down").await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn what_is_replaced_or_removed_gives_its_bytes_back() {
    let last_good = FallbackLayer::last_good_response(|request: &Request<Body>| {
        Some(request.uri().path().to_owned())
    });
    let service = last_good.layer(service_fn(|request: Request<Body>| async move {
        let status = request.uri().query().unwrap();
        Response::builder()
            .status(status)
            .body(Body::from(vec![0; 1 << 20]))
    }));
    let get = |target| {
        service
            .clone()
            .oneshot(Request::get(target).body(Body::empty()).unwrap())
    };
    get("/oldest?200").await.unwrap();
    for target in ["/a?200", "/a?200", "/a?404"].repeat(70) {
        get(target).await.unwrap();
    }
    assert_eq!(get("/oldest?down").await.unwrap().status(), 200);
}
