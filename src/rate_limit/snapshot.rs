//! A plain copy of a rate limit's figures, to which a command adds those of its waits.

use std::time::Duration;

/// How a [`Command`](crate::Command)'s calls wait, and the rates that hold them back, at one moment.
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
