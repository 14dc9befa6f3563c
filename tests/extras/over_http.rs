//! The retry policy and the last-good fallback around a real client and server.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::Router;
use http::{HeaderMap, Method, Request, Response, header::AUTHORIZATION};
use reqwest::Client;
use tokio::{net::TcpListener, time::Instant};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::{
    Body, Command, Error, FallbackLayer, HttpCacheKey, HttpClientLayer, HttpStack, Registry,
    ReqwestClient, ReqwestLayer,
};

/// A status and at most one header.
type Answer = (u16, Option<(&'static str, &'static str)>);

/// A server that gives scripted answers, whose body is the caller's credentials and request body.
struct Rig {
    url: String,
    script: Arc<Mutex<VecDeque<Answer>>>,
    client: Client,
    guarded: ReqwestClient,
}

impl Rig {
    async fn new<L: HttpStack>(stack: impl FnOnce(Command) -> L) -> Self {
        let script = Arc::<Mutex<VecDeque<Answer>>>::default();
        let answers = script.clone();
        let router = Router::new().fallback(async move |headers: HeaderMap, body: String| {
            let (status, header) = answers
                .lock()
                .unwrap()
                .pop_front()
                .expect("one call too many");
            let response = header
                .into_iter()
                .fold(Response::builder(), |it, (name, value)| {
                    it.header(name, value)
                });
            response
                .status(status)
                .body(format!(
                    "{}{body}",
                    headers[AUTHORIZATION].to_str().unwrap()
                ))
                .unwrap()
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());

        let command = Registry::new()
            .command_with("backend", |c| c.timeout_enabled(false))
            .unwrap();
        let client = Client::builder().no_proxy().build().unwrap();
        Self {
            url,
            script,
            guarded: ReqwestLayer::new(stack(command)).layer(client.clone()),
            client,
        }
    }

    async fn retrying() -> Self {
        Self::new(|command| {
            ServiceBuilder::new()
                .retry(command.retry_policy())
                .layer(command)
        })
        .await
    }

    async fn last_good() -> Self {
        Self::new(|command| {
            command
                .layer()
                .fallback(FallbackLayer::last_good_response(HttpCacheKey::of))
        })
        .await
    }

    /// Makes one call, which must use up exactly `script`.
    async fn send(
        &self,
        method: Method,
        user: &str,
        body: &'static str,
        script: &[Answer],
    ) -> reqwest::Response {
        self.script.lock().unwrap().extend(script);
        let request = self
            .client
            .request(method, &self.url)
            .header(AUTHORIZATION, user)
            .body(body);
        let response = self.guarded.send(request).await.unwrap();
        assert_eq!(self.script.lock().unwrap().len(), 0);
        response
    }

    async fn get(&self, user: &str, answer: Answer) -> reqwest::Response {
        self.send(Method::GET, user, "", &[answer]).await
    }
}

#[tokio::test]
async fn only_idempotent_methods_are_retried_and_their_bodies_are_sent_again() {
    let rig = Rig::retrying().await;
    let put = rig
        .send(Method::PUT, "ann", "+body", &[(503, None), (200, None)])
        .await;
    assert_eq!(
        (put.status().as_u16(), &*put.text().await.unwrap()),
        (200, "ann+body")
    );
    assert_eq!(
        rig.send(Method::POST, "ann", "+body", &[(503, None)])
            .await
            .status(),
        503
    );
    assert_eq!(rig.get("ann", (404, None)).await.status(), 404);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_waited_out_unless_it_is_too_long() {
    for (seconds, waited) in [("3", 6000..=6150), ("6", 0..=0)] {
        let command = Registry::new().command("backend");
        let busy = service_fn(move |_: Request<Body>| async move {
            Ok::<_, Error>(
                Response::builder()
                    .status(503)
                    .header("retry-after", seconds)
                    .body(Body::empty())
                    .unwrap(),
            )
        });
        let stack = ServiceBuilder::new()
            .retry(command.retry_policy())
            .layer(command);
        let started = Instant::now();
        let response = HttpClientLayer::new(stack)
            .layer(busy)
            .oneshot(Request::new(Body::empty()))
            .await;
        assert_eq!(response.unwrap().status(), 503);
        assert!(
            waited.contains(&started.elapsed().as_millis()),
            "{:?}",
            started.elapsed()
        );
    }
}

#[tokio::test]
async fn a_stale_answer_is_marked_and_reaches_only_its_own_user() {
    let rig = Rig::last_good().await;
    assert!(
        !rig.get("ann", (200, None))
            .await
            .headers()
            .contains_key("x-fallback")
    );

    assert_eq!(rig.get("bob", (500, None)).await.status(), 500);
    let stale = rig.get("ann", (500, None)).await;
    assert_eq!(
        (stale.status().as_u16(), stale.url().as_str()),
        (200, &*rig.url)
    );
    assert_eq!(stale.headers()["x-fallback"], "stale");
    assert_eq!(stale.text().await.unwrap(), "ann");
}

#[tokio::test]
async fn a_response_that_may_not_be_stored_also_outdates_the_one_before() {
    let rig = Rig::last_good().await;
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
        rig.get("ann", (200, None)).await;
        rig.get("ann", answer).await;
        assert_eq!(
            rig.get("ann", (500, None)).await.status(),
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
    let rig = Rig::last_good().await;
    rig.get("ann", (200, None)).await;
    for status in [408, 429] {
        assert_eq!(rig.get("ann", (status, None)).await.status(), status);
        assert_eq!(rig.get("ann", (500, None)).await.status(), 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_does_not_bring_back_what_a_later_one_removed() {
    use tower::Service;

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
