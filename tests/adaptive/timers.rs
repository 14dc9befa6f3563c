//! A command with real tasks, timers and timeouts, over a backend that finishes abandoned work.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{Instant, interval, sleep, sleep_until},
};
use tower::{ServiceBuilder, ServiceExt};
use tower_hystrix::*;

use crate::{
    ms,
    simulation::{line, p99},
};

pub struct Backend {
    latency: Duration,
    /// When each worker is next free.
    workers: Arc<Mutex<Vec<Instant>>>,
}

impl Backend {
    pub fn new(capacity: usize, latency: Duration) -> Self {
        let workers = Arc::new(Mutex::new(vec![Instant::now(); capacity]));
        Self { latency, workers }
    }

    /// Offers three times the capacity. Gives the share of it that was served, and the 99th
    /// percentile in unloaded latencies.
    pub async fn overload(&self, command: &Command, latencies: u32) -> (f64, f64) {
        let (latency, capacity) = (self.latency, self.workers.lock().unwrap().len());
        let (began, times) = (Instant::now(), Arc::<Mutex<Vec<_>>>::default());
        let (mut ticks, mut offered) = (interval((latency / 20).max(ms(1))), 0);
        while began.elapsed() < latency * latencies {
            ticks.tick().await;
            let due = began.elapsed().div_duration_f64(latency) * 3.0 * capacity as f64;
            while f64::from(offered) < due {
                offered += 1;
                let (workers, times, arrived) =
                    (self.workers.clone(), times.clone(), Instant::now());
                let call = command.run(async move {
                    let done = {
                        let mut workers = workers.lock().unwrap();
                        let worker = workers.iter_mut().min().unwrap();
                        *worker = Instant::now().max(*worker) + latency;
                        *worker
                    };
                    sleep_until(done).await;
                    Ok::<_, Error>(())
                });
                tokio::spawn(async move {
                    if call.await.is_ok() {
                        times.lock().unwrap().push(arrived.elapsed());
                    }
                });
            }
        }
        let times = times.lock().unwrap().clone();
        let served = times.len() as f64 / f64::from(latencies) / capacity as f64;
        (served, p99(times).div_duration_f64(latency))
    }

    async fn assert_settles(&self, command: &Command, latencies: u32) {
        self.overload(
            command,
            latencies.max(8000 / self.latency.as_millis() as u32),
        )
        .await;
        let (served, p99) = self.overload(command, latencies).await;
        let most = 3.0 + line(ms(1000)).div_duration_f64(self.latency);
        assert!(served >= 0.9 && p99 <= most, "{served} served, p99 {p99}");
    }
}

fn adaptive(settings: impl FnOnce(CommandSettings) -> CommandSettings) -> Command {
    let settings = |command: CommandSettings| settings(command.adaptive_limit_enabled(true));
    Registry::new().command_with("backend", settings).unwrap()
}

#[tokio::test(start_paused = true)]
#[ignore = "missed: the backend is kept busy, but its slowest calls wait 130 ms"]
async fn it_settles_at_the_grain_of_tokios_timers() {
    let command = adaptive(|command| command);
    for capacity in [4, 2] {
        Backend::new(capacity, ms(1))
            .assert_settles(&command, 3000)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_settles_when_the_timeout_is_only_twice_the_latency() {
    let command = adaptive(|command| command);
    for capacity in [20, 10, 20] {
        Backend::new(capacity, ms(500))
            .assert_settles(&command, 200)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_gets_out_of_a_collapse_in_which_every_call_times_out() {
    for breaker in [false, true] {
        let command = adaptive(|command| {
            command
                .max_concurrent_requests(500)
                .timeout(ms(250))
                .circuit_breaker_enabled(breaker)
        });
        // Before any call has ended, so that the limit cannot see it coming.
        let backend = Backend::new(10, ms(50));
        backend
            .workers
            .lock()
            .unwrap()
            .fill(Instant::now() + ms(300));
        backend.assert_settles(&command, 600).await;
        assert!(command.snapshot().total[Event::Timeout] > 100);
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_permit_is_not_taken_for_the_backends_latency() {
    let command = adaptive(|command| command.max_wait(ms(500)));
    let backend = Backend::new(20, ms(50));
    backend.overload(&command, 200).await;
    assert!(backend.overload(&command, 200).await.0 >= 0.9);
    assert!(command.snapshot().permit_limit <= 40);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_tells_the_limits_last_move_and_its_cause() {
    let command = Registry::adaptive().command("backend");
    assert_eq!(command.snapshot().last_limit_change, None);
    for _ in 0..110 {
        tokio::spawn(command.run(std::future::pending::<Result<(), Error>>()));
        sleep(ms(10)).await;
    }
    let snapshot = command.snapshot();
    let change = snapshot.last_limit_change.unwrap();
    assert_eq!((change.from, change.to), (10_000, snapshot.permit_limit));
    assert_eq!(change.cause.as_str(), "timeouts");
    assert_eq!(
        change.cause.to_string(),
        "no call was being answered in time"
    );
}

#[tokio::test(start_paused = true)]
async fn a_layer_outside_a_command_allows_the_queue_that_its_stacks_timeout_does() {
    // Ten workers serve 200 calls a second, so 600 a second for 2 s make a queue of 4 s.
    let workers = Arc::new(Semaphore::new(10));
    let service = ServiceBuilder::new()
        .layer(TimeoutLayer::new(Duration::from_secs(10)))
        .layer(SemaphoreBulkheadLayer::adaptive())
        .service_fn(move |()| {
            let workers = workers.clone();
            async move {
                let _worker = workers.acquire().await;
                sleep(ms(50)).await;
                Ok::<_, Error>(())
            }
        });
    let mut calls = JoinSet::new();
    for (ticks, calls_each) in [(2000, 1), (200, 6)] {
        for _ in 0..ticks {
            for _ in 0..calls_each {
                calls.spawn(service.clone().oneshot(()));
            }
            sleep(ms(10)).await;
        }
    }
    let answers = calls.join_all().await;
    assert_eq!(answers.iter().filter(|it| it.is_err()).count(), 0);
}
