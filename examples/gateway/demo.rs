//! An upstream that falls ill and recovers, and steady traffic to it through the proxy.

use std::{net::SocketAddr, time::Duration};

use axum::{Router, http::StatusCode};
use reqwest::{Client, Url};
use tokio::{
    sync::watch,
    time::{interval, sleep},
};
use tower::BoxError;
use tower_hystrix::{Command, Event};

use crate::Server;

const CALLS_PER_SECOND: u32 = 20;

/// Each phase: its name, its seconds, and the upstream's delay and answer.
type Phase = (&'static str, u32, Duration, StatusCode);

const PHASES: [Phase; 4] = [
    ("healthy", 4, Duration::from_millis(20), StatusCode::OK),
    ("slow", 4, Duration::from_secs(3), StatusCode::OK),
    (
        "failing",
        8,
        Duration::from_millis(5),
        StatusCode::INTERNAL_SERVER_ERROR,
    ),
    ("recovered", 8, Duration::from_millis(20), StatusCode::OK),
];

const COLUMNS: [(&str, &[Event]); 6] = [
    ("served", &[Event::Success]),
    ("failed", &[Event::Failure]),
    ("timed out", &[Event::Timeout]),
    (
        "rejected",
        &[Event::SemaphoreRejected, Event::ThreadPoolRejected],
    ),
    ("short-circuited", &[Event::ShortCircuited]),
    ("fallbacks", &[Event::FallbackSuccess]),
];

pub struct Upstream {
    pub url: Url,
    phase: watch::Sender<Phase>,
    _server: Server,
}

impl Upstream {
    pub async fn start() -> Result<Self, BoxError> {
        let (phase, current) = watch::channel(PHASES[0]);
        let router = Router::new().fallback(async move || {
            let (name, _, delay, status) = *current.borrow();
            sleep(delay).await;
            (status, name)
        });
        let server = Server::start("127.0.0.1:0", router).await?;
        Ok(Self {
            url: format!("http://{}", server.address).parse()?,
            phase,
            _server: server,
        })
    }

    /// Plays the phases, and prints what the command counted in each second.
    pub async fn play(
        &self,
        proxy: SocketAddr,
        command: &Command,
        forever: bool,
    ) -> Result<(), BoxError> {
        let client = Client::builder().no_proxy().build()?;
        let mut ticks = interval(Duration::from_secs(1) / CALLS_PER_SECOND);
        let (mut second, mut before) = (0, command.snapshot().total);
        let phases =
            PHASES
                .into_iter()
                .cycle()
                .take(if forever { usize::MAX } else { PHASES.len() });
        println!();
        for phase @ (name, seconds, ..) in phases {
            self.phase.send_replace(phase);
            for _ in 0..seconds {
                for _ in 0..CALLS_PER_SECOND {
                    ticks.tick().await;
                    tokio::spawn(client.get(format!("http://{proxy}/")).send());
                }
                let now = command.snapshot();
                let counts = COLUMNS.map(|(label, events)| {
                    let count: u64 = events
                        .iter()
                        .map(|&event| now.total[event] - before[event])
                        .sum();
                    format!("{label} {count:<2}")
                });
                second += 1;
                println!(
                    "{second:>2}s {name:<9}  {}  breaker {}",
                    counts.join("  "),
                    now.circuit.state
                );
                before = now.total;
            }
        }
        Ok(())
    }
}
