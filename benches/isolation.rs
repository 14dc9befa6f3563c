//! The point of a bulkhead: a healthy route's latency while another dependency blocks every thread
//! that it is given.

#[path = "support/serve.rs"]
mod serve;

use std::{net::SocketAddr, thread, time::Duration};

use axum::{Router, routing::get};
use futures_util::future::join_all;
use reqwest::Client;
use tokio::time::{Instant, interval, sleep};
use tower_hystrix::{Error, HttpServerLayer, Isolation, Registry};

const SECONDS: u32 = 10;
const REQUESTS_PER_SECOND: u32 = 200;
/// A request that takes longer is given up, and counted as taking this long.
const PATIENCE: Duration = Duration::from_secs(5);

fn server(isolation: Option<Isolation>) -> SocketAddr {
    let registry = Registry::new();
    let healthy = registry
        .command_with("healthy", |command| command.max_concurrent_requests(100))
        .unwrap();
    let healthy =
        get(async || sleep(Duration::from_millis(5)).await).layer(HttpServerLayer::new(healthy));

    let mut sick = get(async || {
        thread::sleep(Duration::from_secs(2));
        Ok::<_, Error>(())
    });
    if let Some(isolation) = isolation {
        // With no breaker, so that the bulkhead alone has to hold.
        let command = registry.command_with("sick", |c| {
            c.isolation(isolation).circuit_breaker_enabled(false)
        });
        sick = sick.layer(HttpServerLayer::new(command.unwrap()));
    }
    serve::in_background(
        Router::new()
            .route("/healthy", healthy)
            .route("/sick", sick),
        2,
    )
}

/// Sends requests at a steady rate whatever the answers, and gives their 99th percentile.
async fn p99(url: String) -> Duration {
    let client = Client::builder()
        .no_proxy()
        .timeout(PATIENCE)
        .build()
        .unwrap();
    let mut ticks = interval(Duration::from_secs(1) / REQUESTS_PER_SECOND);
    let mut requests = Vec::new();
    for _ in 0..SECONDS * REQUESTS_PER_SECOND {
        ticks.tick().await;
        let (request, sent) = (client.get(&url).send(), Instant::now());
        requests.push(tokio::spawn(async move {
            let is_served = request
                .await
                .is_ok_and(|response| response.status().is_success());
            if is_served { sent.elapsed() } else { PATIENCE }
        }));
    }
    let mut latencies: Vec<_> = join_all(requests).await.into_iter().flatten().collect();
    latencies.sort();
    latencies[latencies.len() * 99 / 100]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let usual = p99(format!("http://{}/healthy", server(None))).await;
    println!("{:<44}p99 {usual:>8.2?}", "healthy route, alone");
    for (name, isolation) in [
        ("thread-pool bulkhead", Some(Isolation::Thread)),
        ("no bulkhead", None),
    ] {
        let address = server(isolation);
        let [healthy, sick] =
            ["healthy", "sick"].map(|route| p99(format!("http://{address}/{route}")));
        let (latency, _) = tokio::join!(healthy, sick);
        let name = format!("beside a blocked one, {name}");
        println!(
            "{name:<44}p99 {latency:>8.2?}  {:.2}x",
            latency.div_duration_f64(usual)
        );
    }
}
