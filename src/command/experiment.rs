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
    /// The only field that a call reads while no experiment runs. The first call after an
    /// experiment's end clears it.
    is_on: AtomicBool,
    /// A plan stays here after its end, so that the same settings do not begin it again.
    current: Mutex<Option<StartedPlan>>,
    /// How many calls experiments have failed, hung or delayed.
    pub(super) injected: AtomicU64,
}

#[derive(Debug)]
struct StartedPlan {
    plan: Plan,
    ends_at: Timestamp,
    /// Dropping this frees the calls that are hung or delayed.
    stop: watch::Sender<()>,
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
        *current = plan.map(|plan| StartedPlan {
            plan,
            ends_at: since + plan.duration.into(),
            stop: watch::Sender::default(),
        });
        let running = current.as_ref().and_then(StartedPlan::snapshot);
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
    fn draw(&self, command: &str) -> Option<PendingFault> {
        let (now, current) = (Timestamp::now(), lock(&self.current));
        let Some(started) = current.as_ref().filter(|it| now < it.ends_at) else {
            let was_on = self.is_on.swap(false, Relaxed);
            drop(current);
            if was_on {
                tracing::info!(target: TARGET, command, "the experiment has ended");
            }
            return None;
        };
        let (plan, roll) = (started.plan, fastrand::u32(..100));
        let fails = roll < plan.errors;
        let wait = if !fails && roll < plan.errors + plan.hangs {
            Some(Nanos::FOREVER)
        } else {
            (fastrand::u32(..100) < plan.delays).then(|| plan.latency.into())
        };
        let wait = wait.map(|wait| (started.ends_at.min(now + wait), started.stop.subscribe()));
        if !fails && wait.is_none() {
            return None;
        }
        self.injected.fetch_add(1, Relaxed);
        Some(Box::pin(async move {
            if let Some((until, mut stop)) = wait {
                let _either_way = timeout_at(until.to_instant(), stop.changed()).await;
            }
            match fails {
                true => Err(Error::labelled(INJECTED, INJECTED)),
                false => Ok(()),
            }
        }))
    }
}

impl StartedPlan {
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
        is_innermost.then(|| self.0.experiment.draw(self.key()))?
    }

    pub(crate) fn experiment(&self) -> Option<ExperimentSnapshot> {
        lock(&self.0.experiment.current).as_ref()?.snapshot()
    }

    pub(super) fn warn_of_ignored_experiment(&self) {
        tracing::warn!(target: TARGET, command = self.key(), "{IGNORED_EXPERIMENT}");
    }
}
