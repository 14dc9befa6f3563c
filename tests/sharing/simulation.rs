//! Simulated dependencies and traffic, on tokio's paused clock. Times are in seconds.

pub use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

pub use futures_util::future::join_all;
use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::Semaphore;
pub use tokio::time::{Instant, sleep};
pub use tower_hystrix::{CallContext, Command, CommandSettings, Error, ErrorKind, Event, Registry};

use crate::support::random::exponential;
pub use crate::support::times::secs;

pub fn adaptive(settings: impl FnOnce(CommandSettings) -> CommandSettings) -> Command {
    Registry::adaptive().command_with("api", settings).unwrap()
}

pub fn anyone() -> CallContext {
    CallContext::default()
}

pub fn patient() -> CallContext {
    anyone().with_patience(secs(3600.0))
}

pub fn tenant(id: u32) -> CallContext {
    anyone().with_tenant(id)
}

type Gate = Box<dyn FnMut(f64, u32) -> Result<(), Error> + Send>;

/// Workers behind a queue. Each call takes half to one and a half times `work`.
#[derive(Clone)]
pub struct Backend {
    began: Instant,
    workers: Arc<Semaphore>,
    work: f64,
    state: Arc<Mutex<State>>,
}

struct State {
    random: fastrand::Rng,
    /// Given the time and the call's id, it may turn the call away, which takes 5 ms.
    gate: Gate,
    arrivals: Vec<(f64, u32)>,
}

impl Backend {
    pub fn new(workers: usize, work: f64) -> Self {
        let state = State {
            random: fastrand::Rng::with_seed(1),
            gate: Box::new(|_, _| Ok(())),
            arrivals: Vec::new(),
        };
        Self {
            began: Instant::now(),
            workers: Arc::new(Semaphore::new(workers)),
            work,
            state: Arc::new(Mutex::new(state)),
        }
    }

    /// It answers 300 calls a second, in 50 ms each.
    pub fn usual() -> Self {
        Self::new(15, 0.05)
    }

    pub fn behind(self, gate: impl FnMut(f64, u32) -> Result<(), Error> + Send + 'static) -> Self {
        self.state.lock().unwrap().gate = Box::new(gate);
        self
    }

    pub fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    /// When each call came, and its id.
    pub fn arrivals(&self) -> Vec<(f64, u32)> {
        self.state.lock().unwrap().arrivals.clone()
    }

    /// The most calls that came in any span of `period`.
    pub fn most_in(&self, period: f64) -> usize {
        let times = self.arrivals();
        let within =
            |at: usize| times[at..].partition_point(|it| it.0 < times[at].0 + period - 1e-9);
        (0..times.len()).map(within).max().unwrap()
    }

    pub async fn serve(self, id: u32) -> Result<(), Error> {
        let (admission, work) = {
            let (mut state, now) = (self.state.lock().unwrap(), self.now());
            state.arrivals.push((now, id));
            (
                (state.gate)(now, id),
                self.work * (0.5 + state.random.f64()),
            )
        };
        if admission.is_err() {
            sleep(secs(0.005)).await;
            return admission;
        }
        // The work goes on if its caller leaves. A timer ends on the next whole millisecond.
        let work = tokio::spawn(async move {
            let _worker = self.workers.acquire().await;
            sleep(Duration::from_millis((work * 1e3).round() as u64)).await;
        });
        work.await.map_err(Error::failure)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub at: f64,
    pub took: f64,
    pub error: Option<ErrorKind>,
}

/// A command and the dependency that it guards.
#[derive(Clone)]
pub struct Dependency(pub Command, pub Backend);

impl Dependency {
    pub fn call(&self, context: CallContext, id: u32) -> BoxFuture<'static, Call> {
        let Self(command, backend) = self.clone();
        let call = async move {
            let at = backend.now();
            let error = command.run(backend.clone().serve(id)).await.err();
            let (took, error) = (backend.now() - at, error.map(|it| it.kind()));
            Call { at, took, error }
        };
        context.run(call).boxed()
    }

    /// Makes all the calls at once, each on a task of its own.
    pub async fn at_once(&self, context: CallContext, calls: u32) -> Vec<Call> {
        let tasks: Vec<_> = (0..calls)
            .map(|id| tokio::spawn(self.call(context.clone(), id)))
            .collect();
        join_all(tasks)
            .await
            .into_iter()
            .map(Result::unwrap)
            .collect()
    }

    /// Makes calls with one id, at random times, `rate` a second, from now until `end`.
    pub async fn offer(&self, context: CallContext, id: u32, rate: f64, end: f64) -> Vec<Call> {
        let mut random = fastrand::Rng::with_seed(id.into()).fork();
        let (mut at, mut tasks) = (self.1.now(), Vec::new());
        loop {
            at += exponential(random.f64()) / rate;
            if at >= end {
                return join_all(tasks)
                    .await
                    .into_iter()
                    .map(Result::unwrap)
                    .collect();
            }
            tokio::time::sleep_until(self.1.began + secs(at)).await;
            tasks.push(tokio::spawn(self.call(context.clone(), id)));
        }
    }
}

pub fn answered(calls: &[Call]) -> usize {
    calls.iter().filter(|call| call.error.is_none()).count()
}

/// The share of `calls` that succeeded within `limit`.
pub fn served_within(calls: &[Call], limit: f64) -> f64 {
    let in_time = calls
        .iter()
        .filter(|it| it.error.is_none() && it.took <= limit);
    in_time.count() as f64 / calls.len() as f64
}

pub fn mean_latency(calls: &[Call]) -> f64 {
    let times = calls
        .iter()
        .filter(|it| it.error.is_none())
        .map(|it| it.took);
    times.sum::<f64>() / answered(calls) as f64
}

pub fn since(start: f64, mut calls: Vec<Call>) -> Vec<Call> {
    calls.retain(|call| call.at >= start);
    calls
}

#[track_caller]
pub fn at_least(what: &str, value: f64, least: f64) {
    println!("{what}: {value:.4}");
    assert!(
        value >= least,
        "{what} is {value}, and must be at least {least}"
    );
}

#[track_caller]
pub fn at_most(what: &str, value: f64, most: f64) {
    println!("{what}: {value:.4}");
    assert!(
        value <= most,
        "{what} is {value}, and must be at most {most}"
    );
}
