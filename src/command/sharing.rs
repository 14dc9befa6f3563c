//! The figures of a command's waits and rates.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use super::Command;
pub use crate::rate_limit::snapshot::SharingSnapshot;
use crate::support::Nanos;

/// A call that is held for less has only been handed from one task or thread to another.
const SHORTEST_WAIT: Nanos = Nanos::from_millis(1);

/// The waits of the calls that have been sent.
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
            ..figures
        }
    }
}
