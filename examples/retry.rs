//! Retries that hide random failures, yet add little load in an outage. The clock is paused, so a
//! minute of traffic takes a moment.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::sleep;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_hystrix::Registry;

const CALLS: u32 = 12_000;
const BETWEEN_CALLS: Duration = Duration::from_millis(5);

/// The share of calls that succeed, and the backend's load for each call offered.
async fn offer(failure_rate: f64, max_retries: u32) -> Result<(f64, f64), BoxError> {
    // With the breaker on, an outage would hardly reach the backend. This shows the budget alone.
    let command = Registry::new().command_with("backend", |c| {
        c.max_retries(max_retries).circuit_breaker_enabled(false)
    })?;
    let attempts = Arc::new(AtomicU32::new(0));
    let counter = attempts.clone();
    let backend = ServiceBuilder::new()
        .retry(command.retry_policy().idempotent_if(|_: &u32| true))
        .layer(command.layer())
        .service_fn(move |id: u32| {
            counter.fetch_add(1, Ordering::Relaxed);
            async move {
                if fastrand::f64() < failure_rate {
                    Err("failed")
                } else {
                    Ok(id)
                }
            }
        });

    let mut calls = Vec::new();
    for id in 0..CALLS {
        calls.push(tokio::spawn(backend.clone().oneshot(id)));
        sleep(BETWEEN_CALLS).await;
    }
    let succeeded = join_all(calls)
        .await
        .into_iter()
        .flatten()
        .flatten()
        .count();
    let per_call = |count: f64| count / f64::from(CALLS);
    Ok((
        per_call(succeeded as f64),
        per_call(attempts.load(Ordering::Relaxed).into()),
    ))
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), BoxError> {
    fastrand::seed(1);
    for (backend, failure_rate) in [("10% random failures", 0.1), ("total outage", 1.0)] {
        for (policy, max_retries) in [("no retries", 0), ("retry policy", 2)] {
            let (succeeded, load) = offer(failure_rate, max_retries).await?;
            println!(
                "{backend:<20} {policy:<13} {:>6.2}% succeed, backend load {load:.3}x",
                succeeded * 100.0
            );
        }
    }
    Ok(())
}
