//! Batches and unstated quotas, behind a client's adapter.

use std::{
    future::ready,
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use http::{Request, Response};
use tokio::time::{Instant, sleep};
use tonic::Status;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, every_client},
    grpc::{Caller, grpc_upstream},
    patient::patient_command,
    times::{DAY, SECOND},
    upstream::upstream,
};

const BATCH: usize = 100;

fn patiently<F: Future>(batch: F) -> impl Future<Output = F::Output> {
    CallContext::current().with_patience(DAY).run(batch)
}

fn narrow(settings: CommandSettings) -> CommandSettings {
    settings
        .max_concurrent_requests(2)
        .rate_limit(20, SECOND / 50)
}

#[tokio::test]
async fn a_patient_batch_of_writes_runs_once_each_through_every_client() {
    for (via, command) in every_client() {
        let (server, script) = upstream().await;
        command.update(narrow).unwrap();
        let client = Client::new(via, command.clone());
        let batch = (0..BATCH).map(|_| client.post(server.url("/echo"), "pay".into()));
        for response in patiently(join_all(batch)).await {
            assert_eq!(response.unwrap().text().await.unwrap(), "pay");
        }
        assert_eq!(script.hits(), BATCH);
        assert!(command.snapshot().sharing.waited_calls > 0);
    }

    let ((server, script), command) = (
        grpc_upstream(None).await,
        patient_command(Isolation::Semaphore),
    );
    command.update(narrow).unwrap();
    let caller = Caller::guarded(GrpcClientLayer::new(command), &server);
    for answer in patiently(join_all((0..BATCH).map(|_| caller.unary("pay")))).await {
        assert_eq!(answer.unwrap(), "pay");
    }
    assert_eq!(script.hits(), BATCH);
}

/// A provider that accepts 100 calls a second from a bucket of 10, and counts both kinds of answer.
fn provider<B>(
    answer: fn(bool) -> Response<Body>,
    counts: Arc<Mutex<[u32; 2]>>,
) -> impl Service<Request<B>, Response = Response<Body>, Error = Error, Future: Send> + Clone + Sync
{
    let bucket = Arc::new(Mutex::new((10.0_f64, Instant::now())));
    service_fn(move |_| {
        let (tokens, filled) = &mut *bucket.lock().unwrap();
        *tokens = (*tokens + filled.elapsed().as_secs_f64() * 100.0).min(10.0);
        *filled = Instant::now();
        let is_throttled = *tokens < 1.0;
        *tokens -= f64::from(!is_throttled);
        counts.lock().unwrap()[usize::from(is_throttled)] += 1;
        ready(Ok(answer(is_throttled)))
    })
}

fn http_answer(is_throttled: bool) -> Response<Body> {
    let response = Response::builder().status(if is_throttled { 429 } else { 200 });
    response.body(Body::empty()).unwrap()
}

fn grpc_answer(is_throttled: bool) -> Response<Body> {
    match is_throttled {
        true => Status::resource_exhausted("slow down").into_http(),
        false => grpc_response(&String::new()),
    }
}

fn with_delay(mut response: Response<Body>, name: &'static str, delay: u32) -> Response<Body> {
    response.headers_mut().insert(name, delay.into());
    response
}

#[tokio::test(start_paused = true)]
async fn a_quota_is_found_from_each_way_of_throttling() {
    type Answer = fn(bool) -> Response<Body>;
    let cases: [(&str, Answer); 4] = [
        ("429", http_answer),
        ("429 with a delay", |it| {
            with_delay(http_answer(it), "retry-after", 1)
        }),
        ("gRPC", grpc_answer),
        ("gRPC with a delay", |it| {
            with_delay(grpc_answer(it), "grpc-retry-pushback-ms", 10)
        }),
    ];
    for (name, answer) in cases {
        let (command, counts) = (Registry::adaptive().command("provider"), Arc::default());
        let client =
            match name.starts_with("gRPC") {
                true => GrpcClientLayer::new(command.clone())
                    .layer(provider(answer, Arc::clone(&counts))),
                false => HttpClientLayer::new(command.clone())
                    .layer(provider(answer, Arc::clone(&counts))),
            };
        // 250 calls a second, for 30 s.
        let calls = (0..7500).map(|index| {
            let call = client
                .clone()
                .oneshot(Request::post("/a.B/C").body(Body::empty()).unwrap());
            tokio::spawn(async move {
                sleep(SECOND / 250 * index).await;
                call.await.is_ok()
            })
        });
        join_all(calls).await;
        let [accepted, throttled] = *counts.lock().unwrap();
        assert!(
            accepted >= 2700 && throttled * 20 <= accepted + throttled,
            "{name}: {accepted} accepted and {throttled} throttled"
        );
        assert_eq!(command.snapshot().circuit.errors, 0, "{name}");
    }
}
