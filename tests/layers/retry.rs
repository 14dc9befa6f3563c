use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, util::BoxCloneService};
use tower_hystrix::{Command, CommandSettings, Error, ErrorKind, Event, Registry, TimeoutLayer};

/// A backend under a retry policy and a command. Odd requests are not idempotent.
struct RetriedBackend {
    command: Command,
    service: BoxCloneService<u32, u32, Error>,
    attempts: Arc<Mutex<Vec<Instant>>>,
}

impl RetriedBackend {
    fn new(
        settings: fn(CommandSettings) -> CommandSettings,
        reply: impl Fn() -> Result<u32, Error> + Clone + Send + 'static,
    ) -> Self {
        fastrand::seed(7);
        let command = Registry::new().command_with("backend", settings).unwrap();
        let attempts = Arc::<Mutex<Vec<_>>>::default();
        let log = attempts.clone();
        let service = ServiceBuilder::new()
            .retry(
                command
                    .retry_policy()
                    .idempotent_if(|id: &u32| id.is_multiple_of(2)),
            )
            .layer(command.layer())
            .service_fn(move |_| {
                log.lock().unwrap().push(Instant::now());
                std::future::ready(reply())
            });
        Self {
            command,
            service: BoxCloneService::new(service),
            attempts,
        }
    }

    fn attempts(&self) -> Vec<Instant> {
        self.attempts.lock().unwrap().clone()
    }

    /// Offers 200 calls a second, and says how many succeeded.
    async fn offer(&self, calls: usize) -> usize {
        let mut running = Vec::new();
        for _ in 0..calls {
            running.push(tokio::spawn(self.service.clone().oneshot(0)));
            sleep(Duration::from_millis(5)).await;
        }
        join_all(running)
            .await
            .into_iter()
            .flatten()
            .flatten()
            .count()
    }
}

fn no_breaker(settings: CommandSettings) -> CommandSettings {
    settings.circuit_breaker_enabled(false)
}

fn down() -> Result<u32, Error> {
    Err(Error::failure("down"))
}

#[tokio::test(start_paused = true)]
async fn with_a_tenth_failing_at_least_995_in_1000_succeed() {
    let backend = RetriedBackend::new(|s| s, || if fastrand::f64() < 0.1 { down() } else { Ok(1) });
    let succeeded = backend.offer(10_000).await;
    assert!(succeeded >= 9950, "{succeeded}");
}

#[tokio::test(start_paused = true)]
async fn an_outage_after_healthy_traffic_adds_at_most_a_quarter() {
    let outage = Instant::now() + Duration::from_secs(30);
    let backend = RetriedBackend::new(no_breaker, move || {
        if Instant::now() < outage {
            Ok(1)
        } else {
            down()
        }
    });
    assert_eq!(backend.offer(6000).await, 6000);

    assert_eq!(backend.offer(2000).await, 0);
    let attempts = backend.attempts().len() - 6000;
    assert!((2300..=2500).contains(&attempts), "{attempts}");
    let counts = backend.command.snapshot().total;
    assert_eq!(counts[Event::Retry] as usize, attempts - 2000);
    assert!(counts[Event::RetryDenied] > 1000);
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_is_no_whole_fraction_is_not_rounded_up() {
    let backend = RetriedBackend::new(|s| no_breaker(s).retry_budget_percentage(60), down);
    backend.offer(2000).await;
    let retries = backend.attempts().len() - 2000;
    assert!((1150..=1220).contains(&retries), "{retries}");
}

#[tokio::test(start_paused = true)]
async fn waits_are_random_under_a_bound_that_doubles() {
    let backend = RetriedBackend::new(no_breaker, down);
    for _ in 0..200 {
        backend.service.clone().oneshot(0).await.unwrap_err();
        sleep(Duration::from_secs(5)).await;
    }
    let attempts = backend.attempts();
    assert_eq!(attempts.len(), 600);
    for (retry, bound) in [(1, 50), (2, 100)] {
        let waits = attempts
            .chunks(3)
            .map(|call| (call[retry] - call[retry - 1]).as_millis());
        let (least, most) = (waits.clone().min().unwrap(), waits.max().unwrap());
        assert!(
            least < bound / 10 && (bound * 9 / 10..=bound).contains(&most),
            "{least} to {most}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn waits_stay_random_when_retry_after_is_close_to_the_longest_wait() {
    let busy = || Err(Error::throttled("busy").with_retry_after(Duration::from_millis(4990)));
    let backend = RetriedBackend::new(|s| no_breaker(s).max_retries(1), busy);
    for _ in 0..100 {
        backend.service.clone().oneshot(0).await.unwrap_err();
    }
    let attempts = backend.attempts();
    assert_eq!(attempts.len(), 200);
    let waits = attempts.chunks(2).map(|it| (it[1] - it[0]).as_millis());
    assert!(waits.clone().all(|wait| (4990..=5000).contains(&wait)));
    assert!(waits.filter(|&wait| wait == 5000).count() < 25);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_not_idempotent_is_sent_once() {
    let backend = RetriedBackend::new(|s| s, down);
    backend.service.clone().oneshot(1).await.unwrap_err();
    assert_eq!(backend.attempts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn bad_requests_and_short_circuits_are_not_retried() {
    let backend = RetriedBackend::new(|s| s, || Err(Error::bad_request("no such user")));
    assert_eq!(
        backend.service.clone().oneshot(0).await.unwrap_err().kind(),
        ErrorKind::BadRequest
    );
    backend.command.circuit_breaker().force_open();
    let short_circuit = backend.service.clone().oneshot(0).await.unwrap_err();
    assert_eq!(backend.command.snapshot().total.calls(), 2);

    let outer = RetriedBackend::new(|s| s, move || Err(short_circuit.clone()));
    assert_eq!(
        outer.service.clone().oneshot(0).await.unwrap_err().kind(),
        ErrorKind::Failure
    );
    assert_eq!(outer.attempts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_would_start_past_the_deadline_gives_way_to_the_error() {
    let backend = RetriedBackend::new(
        |s| {
            s.retry_backoff(Duration::MAX)
                .max_retry_backoff(Duration::MAX)
        },
        down,
    );
    let started = Instant::now();
    let call = TimeoutLayer::new(Duration::from_millis(100))
        .layer(backend.service.clone())
        .oneshot(0);
    assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Failure);
    assert_eq!(
        (backend.attempts().len(), started.elapsed()),
        (1, Duration::ZERO)
    );
}

#[tokio::test(start_paused = true)]
async fn settings_apply_to_a_policy_in_use() {
    let backend = RetriedBackend::new(|s| s, down);
    backend.command.update(|s| s.max_retries(1)).unwrap();
    backend.service.clone().oneshot(0).await.unwrap_err();
    assert_eq!(backend.attempts().len(), 2);
}
