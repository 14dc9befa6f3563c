//! The figures of a command's waits and rates.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use super::Command;
use crate::support::Nanos;

/// A call that is held for less has only been handed from one task or thread to another.
const SHORTEST_WAIT: Nanos = Nanos::from_millis(1);

/// How a [`Command`]'s calls wait, and the rates that hold them back, at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SharingSnapshot {
    /// Calls that wait for its semaphore or its rate limit, patient ones included. A pool's
    /// snapshot counts those in the pool's own queue.
    pub waiting: usize,
    /// How many calls have been sent after a wait since the command was made.
    pub waited_calls: u64,
    /// The sum of those waits.
    pub waited_time: Duration,
    /// The calls and the period of its [`rate_limit`](crate::CommandSettings::rate_limit).
    pub rate_limit: Option<(usize, Duration)>,
    /// The calls a second that the dependency has been found to accept, while the command keeps to
    /// that.
    pub quota: Option<f64>,
    /// How many calls its rate limit has refused since the command was made.
    pub refused_by_rate_limit: u64,
    /// How many it has refused since then because the dependency was throttling calls.
    pub refused_by_quota: u64,
}

#[derive(Default)]
pub(super) struct Waits {
    calls: AtomicU64,
    micros: AtomicU64,
}

impl Waits {
    #[cold]
    pub(super) fn record(&self, wait: Nanos) {
        if wait >= SHORTEST_WAIT {
            self.calls.fetch_add(1, Relaxed);
            self.micros.fetch_add(wait.0 as u64 / 1000, Relaxed);
        }
    }
}

impl Command {
    pub(super) fn sharing(&self) -> SharingSnapshot {
        let (figures, waits) = (self.0.limiter.figures(), &self.0.waits);
        SharingSnapshot {
            waiting: figures.waiting + self.0.permits.waiting(),
            waited_calls: waits.calls.load(Relaxed),
            waited_time: Duration::from_micros(waits.micros.load(Relaxed)),
            rate_limit: figures.rate,
            quota: figures.quota,
            refused_by_rate_limit: figures.refused_by_rate,
            refused_by_quota: figures.refused_by_quota,
        }
    }
}
