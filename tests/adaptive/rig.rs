//! Random arrivals, the real layer, and a backend that queues past its capacity.
//!
//! The rig moves the paused clock from event to event itself. That is fast, and free of the
//! millisecond grain of tokio's timers.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    f64::consts::TAU,
    time::Duration,
};

use fastrand::Rng;
use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::time::{Instant, advance};
use tower::{Layer, Service, service_fn};
use tower_hystrix::*;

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
                let normal = (2.0 * exponential(rng)).sqrt() * (TAU * rng.f64()).cos();
                (0.5 * normal - 0.125).exp()
            }
            Self::Exponential => exponential(rng),
            Self::Bimodal => (0.9 + 0.2 * rng.f64()) * if rng.f64() < 0.2 { 4.6 } else { 0.1 },
        }
    }
}

fn exponential(rng: &mut Rng) -> f64 {
    -(1.0 - rng.f64()).ln()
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
    /// The 99th percentile of latency, over what it would have been with no queue.
    pub p99: f64,
    pub rejected: u64,
    pub lowest_limit: usize,
    pub highest_limit: usize,
}

type Call = LocalBoxFuture<'static, Result<(), Error>>;

enum Ending {
    Polled,
    Dropped,
}

pub struct Rig {
    pub layer: SemaphoreBulkheadLayer,
    seed: u64,
    rng: Rng,
    /// When each of the backend's workers is next free.
    workers: BinaryHeap<Reverse<Instant>>,
    /// By the time that they end, and a number to tell them apart.
    calls: BTreeMap<(Instant, u64), (Ending, Call)>,
    arrivals: u64,
}

impl Rig {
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
            workers: BinaryHeap::new(),
            calls: BTreeMap::new(),
            arrivals: 0,
        }
    }

    /// Gives the limit `latencies` to settle, then holds it to its targets for as long again.
    #[track_caller]
    pub fn assert_settles(&mut self, conditions: Conditions, latencies: u32) -> Figures {
        // A burst may queue for most of a second, so the limit needs seconds however quick calls are.
        let seconds = Duration::from_secs(3).div_duration_f64(conditions.latency) as u32;
        self.run(conditions, latencies.max(seconds));
        let figures = self.run(conditions, latencies);
        assert!(
            figures.served >= 0.9 && figures.p99 <= 3.0,
            "seed {}: {figures:?} under {conditions:?}",
            self.seed
        );
        figures
    }

    pub fn run(&mut self, conditions: Conditions, latencies: u32) -> Figures {
        let Conditions {
            capacity, latency, ..
        } = conditions;
        let mut now = Instant::now();
        let end = now + latency * latencies;
        let mut workers = std::mem::take(&mut self.workers).into_vec();
        workers.resize(capacity, Reverse(now));
        self.workers = workers.into();

        let answer = |fails| async move {
            futures_util::pending!();
            if fails { Err("failed") } else { Ok(()) }
        };
        let mut service = self.layer.layer(service_fn(answer));
        let (mut loaded, mut unloaded) = (Vec::new(), Vec::new());
        let mut figures = Figures {
            lowest_limit: usize::MAX,
            ..Figures::default()
        };
        while now < end {
            let gap = exponential(&mut self.rng) / (conditions.load * capacity as f64);
            now += latency.mul_f64(gap);
            self.end_calls_until(now);
            figures.lowest_limit = figures.lowest_limit.min(self.layer.limit());
            figures.highest_limit = figures.highest_limit.max(self.layer.limit());

            let fails_fast = self.rng.f64() < conditions.fast_failures;
            let fails = fails_fast || self.rng.f64() < conditions.slow_failures;
            if self.layer.in_use() >= conditions.callers {
                continue;
            }
            let mut call = tokio::task::unconstrained(service.call(fails)).boxed_local();
            if call.as_mut().now_or_never().is_some() {
                figures.rejected += 1;
                continue;
            }
            let (mut ends, mut ending) = (now + latency / 50, Ending::Polled);
            if !fails_fast {
                let work = latency.mul_f64(conditions.noise.factor(&mut self.rng));
                ends = now.max(self.workers.pop().unwrap().0) + work;
                self.workers.push(Reverse(ends));
                loaded.push(ends - now);
                unloaded.push(work);
            }
            if self.rng.f64() < conditions.cancellations {
                let leaves = now + latency.mul_f64(2.0 * self.rng.f64());
                if leaves < ends {
                    (ends, ending) = (leaves, Ending::Dropped);
                }
            }
            self.arrivals += 1;
            self.calls.insert((ends, self.arrivals), (ending, call));
        }
        let work: Duration = unloaded.iter().sum();
        figures.served = work.div_duration_f64(latency * latencies) / capacity as f64;
        figures.p99 = p99(loaded).div_duration_f64(p99(unloaded));
        figures
    }

    pub fn idle(&mut self, time: Duration) {
        self.end_calls_until(Instant::now() + time);
    }

    fn end_calls_until(&mut self, time: Instant) {
        while let Some(next) = self.calls.first_entry().filter(|next| next.key().0 <= time) {
            move_clock_to(next.key().0);
            if let (Ending::Polled, call) = next.remove() {
                assert!(call.now_or_never().is_some());
            }
        }
        move_clock_to(time);
    }
}

/// `advance` moves the clock at its first poll.
fn move_clock_to(time: Instant) {
    advance(time - Instant::now()).now_or_never();
    assert_eq!(Instant::now(), time);
}

pub fn p99(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times
        .get(times.len() * 99 / 100)
        .copied()
        .unwrap_or_default()
}
