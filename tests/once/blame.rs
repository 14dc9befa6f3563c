//! Whose fault an error is, and so whether its call is tried again.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use http::Request;
use tonic::{Code, Status};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, Via},
    clients::plain,
    commands::count,
    patient::patient_command,
    servers::listen,
    upstream::upstream,
};

#[tokio::test]
async fn a_location_that_cannot_be_followed_is_the_dependencys_failure() {
    let (server, _) = upstream().await;
    for via in [Via::Reqwest, Via::Middleware] {
        let command = patient_command(Isolation::Semaphore);
        let client = Client::new(via, command.clone());
        let counts = || [Event::Failure, Event::BadRequest].map(|it| count(&command, it));
        let typo = "htp://127.0.0.1/a";
        let redirect = server.url(&format!("/status/302?location={typo}"));
        client.get(redirect).await.unwrap_err();
        assert_eq!(counts(), [1, 0], "{via:?}");
        client.get(typo.to_owned()).await.unwrap_err();
        assert_eq!(counts(), [1, 1], "{via:?}");
    }
}

#[tokio::test]
async fn a_peer_that_fails_the_keep_alive_is_the_dependencys_failure() {
    // It never accepts, so the connection opens and no ping is answered.
    let (_listener, base) = listen().await;
    let pinging = reqwest::Client::builder()
        .no_proxy()
        .http2_prior_knowledge()
        .http2_keep_alive_interval(Duration::from_millis(5))
        .http2_keep_alive_timeout(Duration::from_millis(5));
    let command = patient_command(Isolation::Semaphore);
    let client = ReqwestLayer::new(command.clone()).layer(pinging.build().unwrap());
    let error = client.send(plain().get(base)).await.unwrap_err();
    assert!(error.find_source().is_some_and(reqwest::Error::is_timeout));
    assert_eq!(error.kind(), ErrorKind::Failure);
    assert_eq!(command.snapshot().circuit.errors, 1);
}

#[tokio::test(start_paused = true)]
async fn pushback_does_not_make_a_callers_mistake_worth_a_retry() {
    for (code, attempts) in [(Code::InvalidArgument, 1), (Code::Unavailable, 2)] {
        let seen = Arc::new(AtomicUsize::new(0));
        let counter = seen.clone();
        let peer = service_fn(move |_| {
            counter.fetch_add(1, SeqCst);
            let mut status = Status::new(code, "no");
            (status.metadata_mut()).insert("grpc-retry-pushback-ms", 10.into());
            ready(Ok::<_, Error>(status.into_http::<Body>()))
        });
        let command = Registry::new().command_with("peer", |it| it.max_retries(1));
        let policy = command.unwrap().retry_policy();
        let stack = ServiceBuilder::new().retry(policy.idempotent_if(|_: &Request<Body>| true));
        let call = Request::post("/shop.Stock/Get").body(Body::empty());
        let client = GrpcClientLayer::new(stack).layer(peer);
        client.oneshot(call.unwrap()).await.unwrap();
        assert_eq!(seen.load(SeqCst), attempts, "{code:?}");
    }
}
