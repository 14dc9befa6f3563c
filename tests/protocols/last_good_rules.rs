//! Where HTTP's caching rules forbid a last-good answer.

use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use http::{Request, Response, request::Builder};
use tower::{Layer, Service, ServiceExt, service_fn, util::BoxCloneService};
use tower_hystrix::{Body, Error, FallbackLayer, HttpClientLayer, HttpServerLayer};

type Headers<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Client,
    Server,
    NoAdapter,
}

const SIDES: [Side; 3] = [Side::Client, Side::Server, Side::NoAdapter];

/// A request extension: what the origin answers. Without one, it is down.
#[derive(Clone)]
struct Answer(Response<Body>);

async fn origin(mut request: Request<Body>) -> Result<Response<Body>, Error> {
    let answer = request.extensions_mut().remove::<Answer>();
    answer.map(|it| it.0).ok_or_else(|| Error::failure("down"))
}

/// The key is as careless as a user's may be.
fn by_path(request: &Request<Body>) -> Option<String> {
    Some(request.uri().path().to_owned())
}

fn request(method: &str, target: &str, headers: Headers) -> Builder {
    let request = Request::builder().method(method).uri(target);
    let with_header = |request: Builder, &(name, value): &(&str, &str)| request.header(name, value);
    headers.iter().fold(request, with_header)
}

fn get(headers: Headers) -> Builder {
    request("GET", "/a", headers)
}

struct GuardedOrigin(BoxCloneService<Request<Body>, Response<Body>, Error>);

impl GuardedOrigin {
    fn new(side: Side) -> Self {
        let (layer, origin) = (
            FallbackLayer::last_good_response(by_path),
            service_fn(origin),
        );
        Self(match side {
            Side::Client => BoxCloneService::new(HttpClientLayer::new(layer).layer(origin)),
            Side::Server => {
                let server = HttpServerLayer::new(layer).layer(origin);
                BoxCloneService::new(tower::util::MapErr::new(server, Error::failure))
            }
            Side::NoAdapter => BoxCloneService::new(layer.layer(origin)),
        })
    }

    /// Begins a call at once, which ends when it is awaited.
    fn answer(&mut self, request: Builder, status: u16, headers: Headers) -> impl Future + use<> {
        let mut response = Response::builder().status(status);
        for &(name, value) in headers {
            response = response.header(name, value);
        }
        let request = request.extension(Answer(response.body("stored".into()).unwrap()));
        self.0.ready().now_or_never().unwrap().unwrap();
        let call = self.0.call(request.body(Body::empty()).unwrap());
        call.map(Result::unwrap)
    }

    async fn stale(&self, request: Builder) -> Option<Response<Body>> {
        let call = self.0.clone().oneshot(request.body(Body::empty()).unwrap());
        let response = call.await.ok();
        response.filter(|it| it.headers().contains_key("x-fallback"))
    }
}

/// Whether the `response` to a `first` request answers a `second` one that fails `seconds` later.
async fn is_reused(
    side: Side,
    first: Headers<'_>,
    response: Headers<'_>,
    seconds: u64,
    second: Headers<'_>,
) -> bool {
    let mut guarded = GuardedOrigin::new(side);
    guarded.answer(get(first), 200, response).await;
    tokio::time::advance(Duration::from_secs(seconds)).await;
    guarded.stale(get(second)).await.is_some()
}

#[tokio::test(start_paused = true)]
async fn a_responses_directives_limit_its_reuse() {
    for (directives, is_allowed_after_30_s) in [
        ("public", true),
        ("max-age=0", true),
        ("private", false),
        ("max-age=60, Private", false),
        (r#"private="x-user, x-role""#, false),
        ("no-cache", false),
        (r#"no-cache="x-user""#, false),
        ("no-cache, stale-if-error=60", false),
        ("must-revalidate", false),
        ("must-revalidate, max-age=31", true),
        (r#"must-revalidate, max-age="31""#, true),
        ("must-revalidate, max-age=30", false),
        ("must-revalidate, max-age=soon", false),
        ("must-revalidate, max-age=60, max-age=1", false),
        ("must-revalidate, max-age=99999999999999999999999", true),
        ("must-revalidate, stale-if-error=60", false),
        ("proxy-revalidate, max-age=10", false),
        ("s-maxage=10, max-age=60", false),
        ("s-maxage=60, max-age=10", true),
        ("max-age=10, stale-if-error=25", true),
        ("max-age=10, stale-if-error=15", false),
        ("stale-if-error=0", false),
        (r#"note="a\", no-store, b""#, true),
        (r#"note="never closed, no-store"#, false),
    ] {
        for side in SIDES {
            assert_eq!(
                is_reused(side, &[], &[("cache-control", directives)], 30, &[]).await,
                is_allowed_after_30_s,
                "{side:?}: {directives}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn freshness_counts_expires_and_the_age_on_arrival() {
    let hour = Duration::from_secs(3600);
    let [past, future] =
        [SystemTime::now() - hour, SystemTime::now() + hour].map(httpdate::fmt_http_date);
    for (directives, header, is_allowed) in [
        ("must-revalidate", ("expires", &*future), true),
        ("must-revalidate", ("expires", &past), false),
        ("must-revalidate", ("expires", "0"), false),
        ("must-revalidate, max-age=0", ("expires", &future), false),
        ("must-revalidate, max-age=60", ("age", "20"), true),
        ("must-revalidate, max-age=60", ("age", "40, 0"), false),
        ("must-revalidate, max-age=60", ("date", &past), false),
    ] {
        let response = [("cache-control", directives), header];
        let found = is_reused(Side::Client, &[], &response, 30, &[]).await;
        assert_eq!(found, is_allowed, "{response:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_requests_directives_limit_what_it_is_given() {
    let directives = |value| ("cache-control", value);
    for (lifetime, header, is_allowed_after_30_s) in [
        ("max-age=60", directives("no-cache"), false),
        ("max-age=60", directives("no-store"), false),
        ("max-age=60", ("pragma", "no-cache"), false),
        ("max-age=60", ("if-match", "\"1\""), false),
        ("max-age=60", directives("max-age=20"), false),
        ("max-age=60", directives("max-age=40"), true),
        ("max-age=60", directives("min-fresh=40"), false),
        ("max-age=60", directives("min-fresh=20"), true),
        ("max-age=10", directives("max-age=40"), false),
        ("max-age=10", directives("max-age=40, max-stale"), true),
        ("max-age=10", directives("max-stale=15"), false),
        ("max-age=10", directives("max-stale=25"), true),
        ("max-age=10", directives("stale-if-error=15"), false),
        ("max-age=10", directives("stale-if-error=25"), true),
        ("must-revalidate", directives("max-stale"), false),
    ] {
        let found = is_reused(Side::Client, &[], &[directives(lifetime)], 30, &[header]).await;
        assert_eq!(found, is_allowed_after_30_s, "{lifetime} for {header:?}");
    }
    assert!(!is_reused(Side::Client, &[directives("no-store")], &[], 0, &[]).await);
    assert!(is_reused(Side::Client, &[directives("no-cache")], &[], 0, &[]).await);
}

#[tokio::test(start_paused = true)]
async fn credentials_keep_a_response_from_others_whatever_the_key() {
    let public = [("cache-control", "public")];
    for side in SIDES {
        for name in ["authorization", "cookie"] {
            let (ann, bob) = ([(name, "ann")], [(name, "bob")]);
            assert!(!is_reused(side, &ann, &[], 0, &bob).await);
            assert!(!is_reused(side, &ann, &[], 0, &[]).await);
            assert!(!is_reused(side, &[], &[], 0, &bob).await);
            assert!(is_reused(side, &ann, &public, 0, &bob).await);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_client_that_holds_an_authorization_may_reuse_its_response_unasked() {
    let own = [("authorization", "ann")];
    for side in SIDES {
        let found = is_reused(side, &own, &[], 0, &own).await;
        assert_eq!(found, side == Side::Client, "{side:?}");
        assert!(is_reused(side, &own, &[("cache-control", "s-maxage=9")], 0, &own).await);
    }
    for name in ["via", "forwarded", "x-forwarded-for"] {
        let passed_on = [own[0], (name, "1")];
        assert!(!is_reused(Side::Client, &passed_on, &[], 0, &passed_on).await);
    }
}

#[tokio::test(start_paused = true)]
async fn two_clients_never_share_whatever_the_key() {
    let layer = HttpClientLayer::new(FallbackLayer::last_good_response(by_path));
    let [mut ann, bob] =
        [(); 2].map(|()| GuardedOrigin(BoxCloneService::new(layer.layer(service_fn(origin)))));
    ann.answer(get(&[]), 200, &[]).await;
    assert!(ann.stale(get(&[])).await.is_some());
    assert!(bob.stale(get(&[])).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn the_headers_that_a_response_varies_by_must_match() {
    let vary = [("vary", "accept"), ("vary", "origin, X-User")];
    let (ann, bob) = ([("x-user", "ann")], [("x-user", "bob")]);
    assert!(is_reused(Side::Server, &ann, &vary, 0, &[ann[0], ("other", "1")]).await);
    assert!(!is_reused(Side::Server, &ann, &vary, 0, &bob).await);
    assert!(!is_reused(Side::Server, &ann, &vary, 0, &[ann[0], bob[0]]).await);
    assert!(!is_reused(Side::Server, &ann, &vary, 0, &[]).await);
    assert!(!is_reused(Side::Server, &[], &vary, 0, &[("x-user", "")]).await);
}

#[tokio::test(start_paused = true)]
async fn only_a_whole_response_to_the_same_kind_of_read_is_reused() {
    for (first, status, second, is_allowed) in [
        ("GET", 204, "GET", true),
        ("HEAD", 200, "HEAD", true),
        ("GET", 206, "GET", false),
        ("GET", 202, "GET", false),
        ("HEAD", 200, "GET", false),
        ("GET", 200, "DELETE", false),
        ("POST", 200, "POST", false),
        ("POST", 200, "GET", false),
        ("OPTIONS", 200, "GET", false),
    ] {
        let mut guarded = GuardedOrigin::new(Side::Client);
        guarded.answer(request(first, "/a", &[]), status, &[]).await;
        let found = guarded.stale(request(second, "/a", &[])).await.is_some();
        assert_eq!(found, is_allowed, "{first} {status}, then {second}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_outdates_its_path() {
    for (method, target, status, is_outdated) in [
        ("PUT", "/a", 204, true),
        ("POST", "/a?b=1", 303, true),
        ("PURGE", "/%61", 200, true),
        ("DELETE", "http://SHOP:8080/a", 200, true),
        ("DELETE", "http://other:8080/a", 200, false),
        ("DELETE", "/b", 200, false),
        ("DELETE", "/a", 403, true),
        ("DELETE", "/a", 500, true),
        ("OPTIONS", "/a", 200, false),
    ] {
        for side in SIDES {
            let (mut guarded, host) = (GuardedOrigin::new(side), [("host", "shop:8080")]);
            guarded.answer(get(&host), 200, &[]).await;
            guarded
                .answer(request(method, target, &host), status, &[])
                .await;
            let found = guarded.stale(get(&host)).await.is_none();
            assert_eq!(found, is_outdated, "{side:?}: {method} {target} {status}");

            guarded.answer(get(&host), 200, &[]).await;
            assert!(guarded.stale(get(&host)).await.is_some());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_overlaps_a_write_is_not_reused() {
    let mut guarded = GuardedOrigin::new(Side::NoAdapter);
    let write = guarded.answer(request("PUT", "/a", &[]), 200, &[]);
    let read = guarded.answer(get(&[]), 200, &[]);
    write.await;
    read.await;
    assert!(guarded.stale(get(&[])).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_write_finds_its_response_after_calls_to_many_other_paths() {
    let mut guarded = GuardedOrigin::new(Side::NoAdapter);
    guarded.answer(get(&[]), 200, &[]).await;
    for id in 0..1000 {
        guarded
            .answer(request("GET", &format!("/{id}"), &[]), 404, &[])
            .await;
    }
    guarded.answer(request("PUT", "/a", &[]), 200, &[]).await;
    assert!(guarded.stale(get(&[])).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_write_under_one_prefix_of_a_nested_router_leaves_the_others() {
    let key = tower_hystrix::HttpCacheKey::of;
    let guard = HttpServerLayer::new(FallbackLayer::last_good_response(key));
    let inner = axum::Router::new().route_service("/a", guard.layer(service_fn(origin)));
    let app = axum::Router::new().nest("/{tenant}", inner);
    let mut guarded = GuardedOrigin(BoxCloneService::new(service_fn(
        move |request: Request<Body>| {
            let call = app.clone().oneshot(request);
            async { Ok(call.await.unwrap().map(Body::new)) }
        },
    )));
    for target in ["/ann/a", "/bob/a"] {
        guarded.answer(request("GET", target, &[]), 200, &[]).await;
    }
    guarded
        .answer(request("PUT", "/ann/a", &[]), 200, &[])
        .await;
    assert!(guarded.stale(request("GET", "/ann/a", &[])).await.is_none());
    assert!(guarded.stale(request("GET", "/bob/a", &[])).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn hop_by_hop_headers_are_not_stored() {
    let mut guarded = GuardedOrigin::new(Side::Client);
    let hop = [
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("proxy-authenticate", "Basic"),
    ];
    guarded.answer(get(&[]), 200, &hop).await;
    let stale = guarded.stale(get(&[])).await.unwrap();
    assert!(hop.iter().all(|it| !stale.headers().contains_key(it.0)));
}
