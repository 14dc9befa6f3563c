//! A plain copy of a command's figures.

use std::sync::Arc;

use super::Command;
use crate::{
    circuit_breaker::CircuitSnapshot,
    metrics::{EventCounts, Latencies},
    settings::{Isolation, Resolved, SettingSnapshot, table},
    support::Timestamp,
};

/// A [`Command`] at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandSnapshot {
    /// The command key.
    pub key: Arc<str>,
    /// The group key.
    pub group: Arc<str>,
    /// The key of the pool that it uses, or would use.
    pub thread_pool: Arc<str>,
    /// The bulkhead in force.
    pub isolation: Isolation,
    /// Its breaker.
    pub circuit: CircuitSnapshot,
    /// The events of the rolling window.
    pub rolling: EventCounts,
    /// The events since the command was made.
    pub total: EventCounts,
    /// The latencies of the latency window.
    pub latency: Latencies,
    /// Calls that are past the bulkhead and have not ended.
    pub running: usize,
    /// The most that ran at once in the rolling window.
    pub peak_running: usize,
    /// Permits of its semaphore that are taken.
    pub permits_in_use: usize,
    /// How many permits its semaphore has.
    pub permit_limit: usize,
    /// Async fallbacks that are running.
    pub fallbacks_running: usize,
    /// Response streams that have been handed on and have not ended.
    pub open_streams: usize,
    pub(crate) settings: Resolved,
}

impl CommandSnapshot {
    /// Each setting in force, with its source.
    pub fn settings(&self) -> Vec<SettingSnapshot> {
        self.settings.snapshot()
    }
}

impl Command {
    /// Its counts, latencies, breaker and settings now.
    pub fn snapshot(&self) -> CommandSnapshot {
        let (inner, current, now) = (&*self.0, self.0.current.load(), Timestamp::now());
        let (rolling, total) = inner.recorder.counts(now);
        CommandSnapshot {
            key: self.name().clone(),
            group: current.code.group().unwrap_or(self.name()).clone(),
            thread_pool: current.pool_key.clone(),
            isolation: current.settings.get(&table::ISOLATION),
            circuit: inner.breaker.snapshot(),
            rolling,
            total,
            latency: inner.recorder.latencies(now),
            running: inner.recorder.concurrency.current(),
            peak_running: inner.recorder.concurrency.rolling_peak(now),
            permits_in_use: inner.permits.in_use(),
            permit_limit: inner.permits.limit(),
            fallbacks_running: inner.fallback.running(),
            open_streams: inner.recorder.open_streams.taken(),
            settings: current.settings.clone(),
        }
    }
}
