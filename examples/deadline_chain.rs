//! Three services in a row, each with a timeout of 5 s, under a caller who gives them 300 ms. With
//! deadlines passed on, the last one stops its work when the caller's time is up.
//!
//! `cargo run --features full --example deadline_chain`

use std::time::Duration;

use axum::{Router, http::HeaderName, routing::get};
use tokio::{
    net::TcpListener,
    sync::mpsc,
    time::{Instant, sleep},
};
use tower::{BoxError, Layer};
use tower_hystrix::{Command, HttpServerLayer, InvalidSetting, Registry, ReqwestLayer};

const HEADER: HeaderName = HeaderName::from_static("x-timeout-ms");
const CALLERS_MILLIS: u64 = 300;
const STEPS: u32 = 150;
const STEP: Duration = Duration::from_millis(10);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    for passes_deadlines in [false, true] {
        let chain = Chain {
            registry: Registry::adaptive(),
            client: reqwest::Client::builder().no_proxy().build()?,
            passes_deadlines,
        };
        let (report, mut steps_done) = mpsc::unbounded_channel();
        let last = chain
            .serve("last", Router::new().route("/", get(move || work(report))))
            .await?;
        let middle = chain
            .serve("middle", chain.relay("middle-to-last", last)?)
            .await?;
        let first = chain
            .serve("first", chain.relay("first-to-middle", middle)?)
            .await?;

        let started = Instant::now();
        let response = chain
            .client
            .get(first)
            .header(HEADER, CALLERS_MILLIS)
            .send()
            .await?;
        let (waited, steps) = (started.elapsed(), steps_done.recv().await.unwrap_or(0));
        let blamed: u64 = chain
            .registry
            .snapshot()
            .commands
            .iter()
            .map(|it| it.circuit.errors)
            .sum();
        println!(
            "deadlines {}: {} after {waited:.0?}; the last service did {steps} of {STEPS} steps; \
             breakers counted {blamed} errors",
            if passes_deadlines {
                "passed on"
            } else {
                "ignored"
            },
            response.status(),
        );
    }
    Ok(())
}

struct Chain {
    registry: Registry,
    client: reqwest::Client,
    passes_deadlines: bool,
}

impl Chain {
    fn command(&self, key: &str) -> Result<Command, InvalidSetting> {
        self.registry
            .command_with(key, |it| it.timeout(Duration::from_secs(5)))
    }

    /// gRPC's adapters need no such line: they always use `grpc-timeout`.
    async fn serve(&self, key: &str, app: Router) -> Result<String, BoxError> {
        let mut guard = HttpServerLayer::new(self.command(key)?);
        if self.passes_deadlines {
            guard = guard.deadline_header(HEADER);
        }
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, app.layer(guard)).into_future());
        Ok(url)
    }

    fn relay(&self, key: &str, url: String) -> Result<Router, BoxError> {
        let mut guard = ReqwestLayer::new(self.command(key)?);
        if self.passes_deadlines {
            guard = guard.deadline_header(HEADER);
        }
        let (next, client) = (guard.layer(self.client.clone()), self.client.clone());
        let relay = async move || next.send(client.get(url)).await.map(|it| it.status());
        Ok(Router::new().route("/", get(relay)))
    }
}

async fn work(report: mpsc::UnboundedSender<u32>) {
    let mut progress = Progress { steps: 0, report };
    while progress.steps < STEPS {
        sleep(STEP).await;
        progress.steps += 1;
    }
}

/// Reports how far the work got, also when a timeout drops it.
struct Progress {
    steps: u32,
    report: mpsc::UnboundedSender<u32>,
}

impl Drop for Progress {
    fn drop(&mut self) {
        let _ = self.report.send(self.steps);
    }
}
