//! `ReqwestMiddleware` among other middleware.

use std::time::Duration;

use http::Extensions;
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};
use tower::Layer;
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, Via},
    clients::{plain, request},
    clock::jump,
    commands::count,
    patient::{ISOLATIONS, TIMEOUT, VOLUME, patient_command},
    servers::dead_port,
    upstream::upstream,
};

fn two_retries() -> impl Middleware {
    let policy = ExponentialBackoff::builder().retry_bounds(Duration::ZERO, Duration::ZERO);
    RetryTransientMiddleware::new_with_policy(policy.build_with_max_retries(2))
}

/// Runs a closure on the way in.
struct Before<F>(F);

#[async_trait::async_trait]
impl<F: Fn(&mut reqwest::Request, &mut Extensions) + Send + Sync + 'static> Middleware
    for Before<F>
{
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        (self.0)(&mut request, extensions);
        next.run(request, extensions).await
    }
}

fn before(
    work: impl Fn(&mut reqwest::Request, &mut Extensions) + Send + Sync + 'static,
) -> impl Middleware {
    Before(work)
}

#[tokio::test]
async fn a_retry_outside_sees_each_5xx_and_refused_connection_and_stops_at_the_open_circuit() {
    let ((server, _), (_socket, dead)) = (upstream().await, dead_port());
    for isolation in ISOLATIONS {
        for url in [server.url("/status/503"), dead.clone()] {
            let command = patient_command(isolation);
            let client = ClientBuilder::new(plain())
                .with(two_retries())
                .with(ReqwestMiddleware::new(command.clone()))
                .build();
            let _ = client.post(&url).body("hi").send().await;
            assert_eq!(count(&command, Event::Failure), 3);
            client.get(&url).send().await.unwrap_err();
            assert_eq!(count(&command, Event::Failure), VOLUME);
            assert_eq!(count(&command, Event::ShortCircuited), 1);
        }
    }
}

#[tokio::test]
async fn a_retry_inside_is_one_call_and_can_resend_the_body() {
    for isolation in ISOLATIONS {
        let ((server, script), command) = (upstream().await, patient_command(isolation));
        let client = ClientBuilder::new(plain())
            .with(ReqwestMiddleware::new(command.clone()))
            .with(two_retries())
            .build();
        let response = client
            .post(server.url("/status/503"))
            .body("hi")
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), 503);
        assert_eq!((script.hits(), count(&command, Event::Failure)), (3, 1));
    }
}

#[tokio::test]
async fn extensions_pass_both_ways_and_the_rest_of_the_chain_has_the_deadline() {
    let (server, _) = upstream().await;
    for isolation in ISOLATIONS {
        let client = ClientBuilder::new(plain())
            .with(ReqwestMiddleware::new(patient_command(isolation)))
            .with(before(|_, extensions| {
                *extensions.get_mut::<u32>().unwrap() += 1;
                extensions.insert(time_left().unwrap());
            }))
            .build();
        let mut extensions = Extensions::new();
        extensions.insert(7_u32);
        let request = request("GET", server.url("/hit"));
        client
            .execute_with_extensions(request, &mut extensions)
            .await
            .unwrap();
        assert_eq!(extensions.get::<u32>(), Some(&8));
        assert!(*extensions.get::<Duration>().unwrap() <= TIMEOUT);
    }
}

#[tokio::test]
async fn credentials_made_from_extensions_never_share_a_cached_response() {
    let (server, script) = upstream().await;
    let client = ClientBuilder::new(plain())
        .with(ReqwestMiddleware::new(HttpCacheLayer::new()))
        .with(before(|request, extensions| {
            let user = extensions.get::<&str>().unwrap().parse().unwrap();
            request.headers_mut().insert("authorization", user);
        }))
        .build();
    let calls = async {
        for user in ["ann", "bob"] {
            client
                .get(server.url("/hit"))
                .with_extension(user)
                .send()
                .await
                .unwrap();
            assert_eq!(script.last_header("authorization").unwrap(), user);
        }
    };
    RequestScope::new().run(calls).await;
}

#[tokio::test]
async fn a_pools_limit_and_the_timeout_hold_although_the_chain_stays_on_the_caller() {
    let (server, script) = upstream().await;
    let pool = ThreadPool::builder("one").core_size(1).build().unwrap();
    let stack = tower::ServiceBuilder::new()
        .layer(TimeoutLayer::new(TIMEOUT))
        .layer(ThreadPoolBulkheadLayer::new(pool));
    let client = Client::new(Via::Middleware, stack);

    let hung = tokio::spawn(client.get(server.url("/hang")));
    script.arrived.wait().await;
    let error = client.get(server.url("/hit")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ThreadPoolRejected);
    jump(TIMEOUT).await;
    assert_eq!(hung.await.unwrap().unwrap_err().kind(), ErrorKind::Timeout);
    script.dropped.wait().await;
}

#[tokio::test]
async fn a_layer_around_the_whole_client_runs_the_chain_on_the_pool() {
    let (server, _) = upstream().await;
    let caller = std::thread::current().id();
    let chain = ClientBuilder::new(plain())
        .with(before(move |_, _| {
            assert_ne!(std::thread::current().id(), caller)
        }))
        .build();
    let guarded = ReqwestLayer::new(patient_command(Isolation::Thread)).layer(chain);
    assert_eq!(
        guarded
            .send(plain().get(server.url("/hit")))
            .await
            .unwrap()
            .status(),
        200
    );
}

#[tokio::test]
async fn a_panic_further_down_the_chain_is_a_failure() {
    let (server, _) = upstream().await;
    for isolation in ISOLATIONS {
        let command = patient_command(isolation);
        let client = ClientBuilder::new(plain())
            .with(ReqwestMiddleware::new(command.clone()))
            .with(before(|_, _| panic!("a bug")))
            .build();
        let outcome = tokio::spawn(client.get(server.url("/hit")).send()).await;
        assert_eq!(outcome.is_err(), isolation == Isolation::Semaphore);
        assert_eq!(count(&command, Event::Failure), 1);
    }
}

#[tokio::test]
async fn reqwests_own_error_comes_back_when_the_fallback_fails_too() {
    let (_socket, url) = dead_port();
    let fallback = FallbackLayer::with(|_| Err("no spare".into()));
    let client =
        reqwest_middleware::ClientBuilder::new(plain()).with(ReqwestMiddleware::new(fallback));
    assert!(
        client
            .build()
            .get(url)
            .send()
            .await
            .unwrap_err()
            .is_connect()
    );
}

#[tokio::test]
async fn a_wrapped_chain_shows_reqwests_own_error() {
    let chain = reqwest_middleware::ClientBuilder::new(plain()).build();
    let client = tower::Layer::layer(
        &ReqwestLayer::new(patient_command(Isolation::Thread)),
        chain,
    );
    let (_socket, url) = dead_port();
    let error = client.send(plain().get(&url)).await.unwrap_err();
    assert!(error.find_source().is_some_and(reqwest::Error::is_connect));
    let error = client.send(plain().get(url.replace("http", "ftp"))).await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::BadRequest);
}
