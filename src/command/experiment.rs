//! Injects errors, hangs and latency into a share of a command's calls, for a limited time.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::{sync::watch, time::timeout_at};

use super::Command;
use crate::{
    error::Error,
    metrics::Parts,
    settings::{Resolved, table},
    support::{Nanos, Timestamp, sync::lock},
};

const TARGET: &str = "tower_hystrix::command";
const INJECTED: &str = "an experiment injected this error";
pub(super) const IGNORED_EXPERIMENT: &str = "the configuration's experiment is ignored, since the \
    code has not called `allow_experiments` for this command";

/// A [`Command`]'s running experiment, at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExperimentSnapshot {
    /// The share of calls that fail.
    pub error_percentage: u32,
    /// The share of calls that hang.
    pub hang_percentage: u32,
    /// The share of calls that are delayed by `latency`.
    pub latency_percentage: u32,
    /// How long a delayed call waits.
    pub latency: Duration,
    /// How long until it ends by itself.
    pub time_left: Duration,
}

/// What the settings ask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    errors: u32,
    hangs: u32,
    delays: u32,
    latency: Duration,
    duration: Duration,
}

impl Plan {
    /// `None` if they would leave every call alone.
    pub(super) fn of(settings: &Resolved) -> Option<Self> {
        let latency = settings.get(&table::INJECTED_LATENCY);
        let plan = Self {
            errors: settings.get(&table::INJECTED_ERRORS),
            hangs: settings.get(&table::INJECTED_HANGS),
            delays: match latency.is_zero() {
                true => 0,
                false => settings.get(&table::INJECTED_DELAYS),
            },
            latency,
            duration: settings.get(&table::EXPERIMENT_DURATION),
        };
        (plan.errors + plan.hangs + plan.delays > 0).then_some(plan)
    }
}

#[derive(Debug, Default)]
pub(super) struct Experiment {
    /// All that a healthy call reads. The first call after the end clears it.
    is_on: AtomicBool,
    /// It stays after its end, so that the same settings do not begin it again.
    current: Mutex<Option<Begun>>,
    injected: AtomicU64,
}

#[derive(Debug)]
struct Begun {
    plan: Plan,
    ends_at: Timestamp,
    /// Its drop frees the calls that wait.
    stop: watch::Sender<()>,
}

/// What one call suffers before it is made.
struct Fault {
    wait: Option<(Timestamp, watch::Receiver<()>)>,
    fails: bool,
}

impl Experiment {
    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Stops what runs and begins `plan` as of `since`, unless that is the plan already.
    pub(super) fn configure(&self, command: &str, plan: Option<Plan>, since: Timestamp) {
        let mut current = lock(&self.current);
        if current.as_ref().map(|it| it.plan) == plan {
            return;
        }
        *current = plan.map(|plan| Begun {
            plan,
            ends_at: since + plan.duration.into(),
            stop: watch::Sender::default(),
        });
        let running = current.as_ref().and_then(Begun::snapshot);
        let was_on = self.is_on.swap(running.is_some(), Relaxed);
        drop(current);
        match running {
            Some(it) => tracing::warn!(
                target: TARGET,
                command,
                error_percentage = it.error_percentage,
                hang_percentage = it.hang_percentage,
                latency_percentage = it.latency_percentage,
                latency = ?it.latency,
                time_left = ?it.time_left,
                "an experiment has begun",
            ),
            None if was_on => tracing::info!(target: TARGET, command, "the experiment has ended"),
            None => {}
        }
    }

    /// Picks the next call's fault, if it is to have one.
    fn draw(&self, command: &str) -> Option<Fault> {
        let (now, current) = (Timestamp::now(), lock(&self.current));
        let Some(begun) = current.as_ref().filter(|it| now < it.ends_at) else {
            let was_on = self.is_on.swap(false, Relaxed);
            drop(current);
            if was_on {
                tracing::info!(target: TARGET, command, "the experiment has ended");
            }
            return None;
        };
        let (plan, roll) = (begun.plan, fastrand::u32(..100));
        let fails = roll < plan.errors;
        let wait = if !fails && roll < plan.errors + plan.hangs {
            Some(Nanos::FOREVER)
        } else {
            (fastrand::u32(..100) < plan.delays).then(|| plan.latency.into())
        };
        let wait = wait.map(|wait| (begun.ends_at.min(now + wait), begun.stop.subscribe()));
        (fails || wait.is_some()).then(|| {
            self.injected.fetch_add(1, Relaxed);
            Fault { wait, fails }
        })
    }
}

impl Begun {
    fn snapshot(&self) -> Option<ExperimentSnapshot> {
        let time_left = self.ends_at - Timestamp::now();
        (time_left > Nanos::ZERO).then(|| ExperimentSnapshot {
            error_percentage: self.plan.errors,
            hang_percentage: self.plan.hangs,
            latency_percentage: self.plan.delays,
            latency: self.plan.latency,
            time_left: time_left.into(),
        })
    }
}

impl Fault {
    async fn suffer(self) -> Result<(), Error> {
        if let Some((until, mut stop)) = self.wait {
            let _either_way = timeout_at(until.to_instant(), stop.changed()).await;
        }
        match self.fails {
            true => Err(Error::labelled(INJECTED, INJECTED)),
            false => Ok(()),
        }
    }
}

/// A fault that one call is suffering.
pub(super) type PendingFault = BoxFuture<'static, Result<(), Error>>;

impl Command {
    /// Has a call that is about to be made suffer a fault, if it draws one. Once this is ready, the
    /// call must not ask again.
    #[inline]
    pub(super) fn poll_fault(
        &self,
        parts: Parts,
        fault: &mut Option<PendingFault>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if self.0.experiment.is_on() && fault.is_none() {
            *fault = self.draw_fault(parts);
        }
        match fault {
            Some(fault) => fault.as_mut().poll(cx),
            None => Poll::Ready(Ok(())),
        }
    }

    #[cold]
    fn draw_fault(&self, parts: Parts) -> Option<PendingFault> {
        let is_innermost = parts == Parts::GUARDS || self.0.innermost_part.get() == Some(&parts);
        let fault = is_innermost.then(|| self.0.experiment.draw(self.key()))??;
        Some(Box::pin(fault.suffer()))
    }

    pub(crate) fn experiment(&self) -> Option<ExperimentSnapshot> {
        lock(&self.0.experiment.current).as_ref()?.snapshot()
    }

    /// How many calls experiments have failed, hung or delayed since the command was made.
    pub(crate) fn injected_calls(&self) -> u64 {
        self.0.experiment.injected.load(Relaxed)
    }

    pub(super) fn warn_of_ignored_experiment(&self) {
        tracing::warn!(target: TARGET, command = self.key(), "{IGNORED_EXPERIMENT}");
    }
}
