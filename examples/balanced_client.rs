//! What Ribbon and service discovery do: spread calls over instances, each with its own breaker, so
//! that traffic leaves a dead instance and returns when it recovers.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode};
use futures_util::{TryFutureExt, stream};
use reqwest::Client;
use tokio::{net::TcpListener, time::sleep};
use tower::{
    BoxError, Service, ServiceBuilder, ServiceExt,
    balance::p2c::Balance,
    discover::Change,
    load::{CompleteOnResponse, PendingRequestsDiscover},
};
use tower_hystrix::{CircuitGateLayer, Error, Registry};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (registry, client) = (Registry::new(), Client::builder().no_proxy().build()?);
    let b_is_down = Arc::new(AtomicBool::new(false));

    // A real program would feed this stream from DNS, Consul or Kubernetes.
    let mut changes = Vec::new();
    for (name, is_down) in [
        ("a", Arc::default()),
        ("b", b_is_down.clone()),
        ("c", Arc::default()),
    ] {
        let (address, client) = (start_instance(name, is_down).await?, client.clone());
        let command = registry.command_with(name, |instance| {
            instance
                .consecutive_failure_threshold(3)
                .sleep_window(Duration::from_millis(500))
        })?;
        let instance = ServiceBuilder::new()
            // Outermost: the balancer passes over an instance that is not ready.
            .layer(CircuitGateLayer::new(command.circuit_breaker().clone()))
            .layer(command.layer())
            .service_fn(move |path: String| {
                let response = client.get(format!("http://{address}{path}")).send();
                async { response.await?.error_for_status()?.text().await }.map_err(blame)
            });
        changes.push(Ok::<_, Infallible>(Change::Insert(name, instance)));
    }
    let mut balanced = Balance::new(PendingRequestsDiscover::new(
        stream::iter(changes),
        CompleteOnResponse::default(),
    ));

    for (phase, is_down) in [("all up", false), ("b is down", true), ("b is back", false)] {
        b_is_down.store(is_down, Ordering::Relaxed);
        let mut answers = Vec::new();
        for _ in 0..200 {
            answers.push(balanced.ready().await?.call("/".to_owned()).await.ok());
            sleep(Duration::from_millis(5)).await;
        }
        let count = |name| {
            answers
                .iter()
                .filter(|answer| answer.as_deref() == name)
                .count()
        };
        let [a, b, c, failed] = [Some("a"), Some("b"), Some("c"), None].map(count);
        let breaker = registry.command("b").circuit_breaker().state();
        println!(
            "{phase:<10} a {a:<4} b {b:<4} c {c:<4} failed {failed:<3} b's breaker: {breaker}"
        );
    }
    Ok(())
}

/// A 4xx is the caller's mistake, and no reason to leave an instance.
fn blame(error: reqwest::Error) -> Error {
    match error.status() {
        Some(status) if status.is_client_error() => Error::bad_request(error),
        _ => Error::failure(error),
    }
}

async fn start_instance(
    name: &'static str,
    is_down: Arc<AtomicBool>,
) -> Result<SocketAddr, BoxError> {
    let answer = async move || match is_down.load(Ordering::Relaxed) {
        true => Err(StatusCode::SERVICE_UNAVAILABLE),
        false => Ok(name),
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    Ok(address)
}
