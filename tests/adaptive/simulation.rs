//! Random arrivals, the real layer, and a backend that queues past its capacity.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    f64::consts::TAU,
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::{ms, support::random::exponential};

/// How the time that a call needs varies around its mean.
#[derive(Clone, Copy, Debug)]
pub enum Noise {
    None,
    /// From half the mean to one and a half times it.
    Uniform,
    LogNormal,
    Exponential,
    /// Four calls in five are cache hits, 46 times as quick as the rest.
    Bimodal,
}

impl Noise {
    fn factor(self, rng: &mut Rng) -> f64 {
        match self {
            Self::None => 1.0,
            Self::Uniform => 0.5 + rng.f64(),
            Self::LogNormal => {
                let normal = (2.0 * exponential(rng.f64())).sqrt() * (TAU * rng.f64()).cos();
                (0.5 * normal - 0.125).exp()
            }
            Self::Exponential => exponential(rng.f64()),
            Self::Bimodal => (0.9 + 0.2 * rng.f64()) * if rng.f64() < 0.2 { 4.6 } else { 0.1 },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// How many calls the backend works on at once.
    pub capacity: usize,
    /// The mean time of a call that does not queue.
    pub latency: Duration,
    pub noise: Noise,
    /// The offered load, in capacities.
    pub load: f64,
    /// The most calls that are ever made at once.
    pub callers: usize,
    /// The share of calls that fail almost at once, and take no capacity.
    pub fast_failures: f64,
    /// The share of calls that fail after the backend has worked on them.
    pub slow_failures: f64,
    /// The share of callers who leave at a random time. The backend works on for them.
    pub cancellations: f64,
}

impl Conditions {
    pub fn overload(capacity: usize, latency: Duration, noise: Noise) -> Self {
        Self {
            capacity,
            latency,
            noise,
            load: 3.0,
            callers: usize::MAX,
            fast_failures: 0.0,
            slow_failures: 0.0,
            cancellations: 0.0,
        }
    }
}

/// What happened over some time.
#[derive(Debug, Default)]
pub struct Figures {
    /// The share of the backend's capacity that was used.
    pub served: f64,
    /// The 99th percentile of latency, waits included, and what it would have been with no queue.
    pub p99: Duration,
    pub unloaded_p99: Duration,
    pub rejected: u64,
    pub lowest_limit: usize,
    pub highest_limit: usize,
}

pub struct Simulation {
    pub layer: SemaphoreBulkheadLayer,
    seed: u64,
    rng: Rng,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    /// When each of the backend's workers is next free.
    workers: BinaryHeap<Reverse<Instant>>,
    /// Calls that have been made and have not ended.
    open: usize,
    rejected: u64,
    work: Duration,
    loaded: Vec<Duration>,
    unloaded: Vec<Duration>,
}

impl Simulation {
    pub fn new(seed: u64, start: usize) -> Self {
        Self::of(
            seed,
            SemaphoreBulkheadLayer::new(start)
                .adaptive_limit(1..=1000)
                .unwrap(),
        )
    }

    pub fn of(seed: u64, layer: SemaphoreBulkheadLayer) -> Self {
        Self {
            layer,
            seed,
            rng: Rng::with_seed(seed),
            record: Arc::default(),
        }
    }

    /// Gives the limit `latencies` to settle, then holds it to its targets for as long again.
    pub async fn assert_settles(&mut self, conditions: Conditions, latencies: u32) -> Figures {
        // A line takes seconds to shorten, however quick calls are.
        let seconds = Duration::from_secs(8).div_duration_f64(conditions.latency) as u32;
        self.run(conditions, latencies.max(seconds)).await;
        let figures = self.run(conditions, latencies).await;
        // Few workers need a queue of three answers to stay busy.
        let queue = conditions.latency * 3 / conditions.capacity as u32;
        assert!(
            figures.served >= 0.9
                && figures.p99
                    <= figures.unloaded_p99 * 3 + queue + line(timeout_for(conditions.latency)),
            "seed {}: {figures:?} under {conditions:?}",
            self.seed
        );
        figures
    }

    pub async fn run(&mut self, conditions: Conditions, latencies: u32) -> Figures {
        let Conditions {
            capacity, latency, ..
        } = conditions;
        let mut now = Instant::now();
        let end = now + latency * latencies;
        {
            let record = &mut *self.record.lock().unwrap();
            let mut workers = std::mem::take(&mut record.workers).into_vec();
            workers.resize(capacity, Reverse(now));
            *record = Record {
                workers: workers.into(),
                open: record.open,
                ..Record::default()
            };
        }
        let (mut lowest_limit, mut highest_limit) = (usize::MAX, 0);
        while now < end {
            now +=
                latency.mul_f64(exponential(self.rng.f64()) / (conditions.load * capacity as f64));
            if now > Instant::now() {
                sleep_until(now).await;
                lowest_limit = lowest_limit.min(self.layer.limit());
                highest_limit = highest_limit.max(self.layer.limit());
            }
            if self.record.lock().unwrap().open < conditions.callers {
                self.call(conditions);
            }
        }
        let record = self.record.lock().unwrap();
        Figures {
            served: record.work.div_duration_f64(latency * latencies) / capacity as f64,
            p99: p99(record.loaded.clone()),
            unloaded_p99: p99(record.unloaded.clone()),
            rejected: record.rejected,
            lowest_limit,
            highest_limit,
        }
    }

    fn call(&mut self, conditions: Conditions) {
        let (rng, latency) = (&mut self.rng, conditions.latency);
        let fails_fast = rng.f64() < conditions.fast_failures;
        let fails = rng.f64() < conditions.slow_failures;
        let work = latency.mul_f64(conditions.noise.factor(rng));
        let patience = match rng.f64() < conditions.cancellations {
            true => latency.mul_f64(2.0 * rng.f64()),
            false => Duration::from_secs(3600),
        };
        let record = self.record.clone();
        let backend = service_fn(move |()| {
            let record = record.clone();
            async move {
                if fails_fast {
                    sleep(latency / 50).await;
                    return Err(Error::failure("failed"));
                }
                let ends = {
                    let record = &mut *record.lock().unwrap();
                    let ends = Instant::now().max(record.workers.pop().unwrap().0) + work;
                    record.workers.push(Reverse(ends));
                    record.work += work;
                    ends
                };
                sleep_until(ends).await;
                if fails {
                    Err(Error::failure("failed"))
                } else {
                    Ok(())
                }
            }
        });
        let stack = (TimeoutLayer::new(timeout_for(latency)), self.layer.clone());
        let (call, record) = (stack.layer(backend).oneshot(()), self.record.clone());
        record.lock().unwrap().open += 1;
        tokio::spawn(async move {
            let came = Instant::now();
            let answer = timeout(patience, call).await;
            let record = &mut *record.lock().unwrap();
            record.open -= 1;
            match answer {
                Ok(Ok(())) => {
                    record.loaded.push(came.elapsed());
                    record.unloaded.push(work);
                }
                Ok(Err(it)) if it.kind() == ErrorKind::SemaphoreRejected => record.rejected += 1,
                _ => {}
            }
        });
    }
}

fn timeout_for(latency: Duration) -> Duration {
    (latency * 10).max(ms(1000))
}

/// What a call may wait for its permit in a lasting overload.
pub fn line(timeout: Duration) -> Duration {
    timeout / 8
}

pub fn p99(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times
        .get(times.len() * 99 / 100)
        .copied()
        .unwrap_or_default()
}
