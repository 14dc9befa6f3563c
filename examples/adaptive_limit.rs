//! A backend that queues past its capacity is offered three times that capacity, which later halves
//! and then doubles. Two fixed limits and an adaptive one stand in front of it in turn. The clock
//! is paused, so minutes of traffic take a moment.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use tokio::{
    sync::{AcquireError, Semaphore},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tower::{ServiceBuilder, ServiceExt};
use tower_hystrix::SemaphoreBulkheadLayer;

/// How many calls the backend works on at once, in each phase.
const CAPACITIES: [u32; 3] = [20, 10, 20];
/// A call needs from 25 to 75 ms of work.
const MEAN_WORK: Duration = Duration::from_millis(50);
const MAX_WORK: Duration = Duration::from_millis(75);
/// Each phase has this long to settle, and is then measured for as long again.
const HALF_PHASE: Duration = Duration::from_secs(10);

/// The share of the capacity that was served, and the 99th percentile of latency.
async fn overload(bulkhead: &SemaphoreBulkheadLayer, capacity: u32) -> (f64, Duration) {
    let workers = Arc::new(Semaphore::new(capacity as usize));
    let backend = ServiceBuilder::new()
        .layer(bulkhead)
        .service_fn(move |work: Duration| {
            let workers = workers.clone();
            async move {
                let _worker = workers.acquire().await?;
                sleep(work).await;
                Ok::<_, AcquireError>(())
            }
        });

    let (mut random, mut calls) = (Rng::with_seed(1), JoinSet::new());
    let latencies = Arc::new(Mutex::new(Vec::new()));
    let (mut next, settled) = (Instant::now(), Instant::now() + HALF_PHASE);
    let measured = settled..settled + HALF_PHASE;
    while next < measured.end {
        next += (MEAN_WORK / (3 * capacity)).mul_f64(2.0 * random.f64());
        sleep_until(next).await;
        let work = Duration::from_millis(random.u64(25..=75));
        let (call, began) = (backend.clone().oneshot(work), Instant::now());
        let (latencies, measured) = (latencies.clone(), measured.clone());
        calls.spawn(async move {
            if call.await.is_ok() && measured.contains(&Instant::now()) {
                latencies.lock().unwrap().push(began.elapsed());
            }
        });
    }
    calls.join_all().await;

    let mut latencies = latencies.lock().unwrap();
    latencies.sort_unstable();
    let possible = HALF_PHASE.div_duration_f64(MEAN_WORK) * f64::from(capacity);
    let served = latencies.len() as f64 / possible;
    (served, latencies[latencies.len() * 99 / 100])
}

/// Whether every phase served 90% of its capacity, within three times the unloaded latency.
async fn copes(label: &str, bulkhead: SemaphoreBulkheadLayer) -> bool {
    let mut met = true;
    for capacity in CAPACITIES {
        let (served, p99) = overload(&bulkhead, capacity).await;
        let (percent, slowdown) = (served * 100.0, p99.div_duration_f64(MAX_WORK));
        println!(
            "{label:<9} capacity {capacity:>2}  limit {:>3}  served {percent:>3.0}%  \
             p99 {p99:>5?} ({slowdown:.1} times unloaded)",
            bulkhead.limit(),
        );
        met &= served >= 0.9 && slowdown <= 3.0;
    }
    met
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    assert!(!copes("too low", SemaphoreBulkheadLayer::new(5)).await);
    assert!(!copes("too high", SemaphoreBulkheadLayer::new(200)).await);
    assert!(copes("adaptive", SemaphoreBulkheadLayer::adaptive()).await);
}
