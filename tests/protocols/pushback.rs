//! A dependency that says when to come back.
#![cfg(feature = "retry")]

use std::{
    future::ready,
    sync::{Arc, Mutex},
    time::Duration,
};

use http::{Request, Response};
use tokio::time::Instant;
use tonic::Status;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::support::grpc::Caller;

/// Gives `answers` in turn.
fn scripted<B>(
    answers: [Response<Body>; 2],
) -> impl Service<Request<B>, Response = Response<Body>, Error = Error, Future: Send> + Clone + Sync
{
    let answers = Arc::new(Mutex::new(answers.into_iter()));
    service_fn(move |_| ready(Ok(answers.lock().unwrap().next().unwrap())))
}

fn retrying(command: &Command) -> impl HttpStack {
    let policy = command
        .retry_policy()
        .idempotent_if(|_: &Request<Body>| true);
    ServiceBuilder::new().retry(policy).layer(command.clone())
}

#[tokio::test(start_paused = true)]
async fn a_429_is_retried_after_its_delay_and_is_not_counted() {
    for is_failure in [false, true] {
        for (delay, status, waited) in [("2", 200, 2), ("60", 429, 0)] {
            let (command, began) = (Registry::new().command("test"), Instant::now());
            let busy = Response::builder().status(429).header("retry-after", delay);
            let upstream = scripted([busy.body(Body::empty()).unwrap(), Response::default()]);
            let adapter = HttpClientLayer::new(retrying(&command));
            let client = adapter
                .failure_if(move |it| is_failure && it.status() == 429)
                .layer(upstream);
            let response = client.oneshot(Request::new(Body::empty())).await.unwrap();
            assert_eq!(
                (response.status().as_u16(), began.elapsed().as_secs()),
                (status, waited)
            );
            assert_eq!(command.snapshot().circuit.errors, 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn grpc_pushback_gives_the_delay_or_forbids_a_retry() {
    for (pushback, is_retried) in [("1500", true), ("-1", false), ("soon", false)] {
        let (command, began) = (Registry::new().command("test"), Instant::now());
        let mut busy = Status::resource_exhausted("busy");
        busy.metadata_mut()
            .insert("grpc-retry-pushback-ms", pushback.parse().unwrap());
        let upstream = scripted([busy.into_http(), grpc_response(&"hello".to_owned())]);
        let caller = Caller::over(GrpcClientLayer::new(retrying(&command)).layer(upstream));
        assert_eq!(caller.unary("hello").await.is_ok(), is_retried);
        assert_eq!(began.elapsed() >= Duration::from_millis(1500), is_retried);
        assert_eq!(command.snapshot().circuit.errors, u64::from(!is_retried));
    }
}
