//! An upstream that is crowded, hangs, breaks and recovers, and traffic to it through the proxy.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, http::StatusCode};
use reqwest::{Client, Url};
use tokio::{
    sync::{Semaphore, watch},
    time::{interval, sleep},
};
use tower::BoxError;
use tower_hystrix::{Command, Event};

use crate::Server;

/// When it is well, these answer 100 calls a second. Other calls queue for them.
const WORKERS: usize = 8;

#[derive(Clone, Copy)]
struct Phase {
    name: &'static str,
    seconds: u32,
    calls_per_second: u32,
    /// How long a worker takes over a call.
    work: Duration,
    status: StatusCode,
}

const WELL: Phase = Phase {
    name: "healthy",
    seconds: 6,
    calls_per_second: 50,
    work: Duration::from_millis(80),
    status: StatusCode::OK,
};

const PHASES: [Phase; 6] = [
    WELL,
    Phase {
        name: "crowded",
        seconds: 10,
        calls_per_second: 200,
        ..WELL
    },
    Phase {
        name: "calm",
        seconds: 5,
        ..WELL
    },
    Phase {
        name: "hung",
        seconds: 9,
        work: Duration::from_secs(60),
        ..WELL
    },
    Phase {
        name: "broken",
        seconds: 9,
        work: Duration::from_millis(5),
        status: StatusCode::INTERNAL_SERVER_ERROR,
        ..WELL
    },
    Phase {
        name: "mended",
        seconds: 17,
        ..WELL
    },
];

const COLUMNS: [(&str, &[Event]); 5] = [
    ("served", &[Event::Success]),
    ("failed", &[Event::Failure]),
    ("timed out", &[Event::Timeout]),
    (
        "rejected",
        &[Event::SemaphoreRejected, Event::ThreadPoolRejected],
    ),
    ("short-circuited", &[Event::ShortCircuited]),
];

pub struct Upstream {
    pub url: Url,
    phase: watch::Sender<Phase>,
    _server: Server,
}

impl Upstream {
    pub async fn start() -> Result<Self, BoxError> {
        let (phase, current) = watch::channel(WELL);
        let workers = Arc::new(Semaphore::new(WORKERS));
        let router = Router::new().fallback(async move || {
            let _worker = workers.acquire().await;
            let phase = *current.borrow();
            sleep(phase.work).await;
            (phase.status, phase.name)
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
        let (mut second, mut before) = (0, command.snapshot().total);
        let count = if forever { usize::MAX } else { PHASES.len() };
        println!();
        for phase in PHASES.into_iter().cycle().take(count) {
            self.phase.send_replace(phase);
            let mut ticks = interval(Duration::from_secs(1) / phase.calls_per_second);
            for _ in 0..phase.seconds {
                for _ in 0..phase.calls_per_second {
                    ticks.tick().await;
                    tokio::spawn(client.get(format!("http://{proxy}/")).send());
                }
                let now = command.snapshot();
                let counts = COLUMNS.map(|(label, events)| {
                    let count: u64 = events
                        .iter()
                        .map(|&event| now.total[event] - before[event])
                        .sum();
                    format!("{label} {count:<3}")
                });
                second += 1;
                println!(
                    "{second:>2}s {:<7}  {}  -> {}",
                    phase.name,
                    counts.join(" "),
                    now.diagnosis.condition
                );
                before = now.total;
            }
        }
        Ok(())
    }
}
