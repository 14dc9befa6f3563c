//! What a breaker shows of itself.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::Incident;

/// Whether a [`CircuitBreaker`](crate::CircuitBreaker) lets calls through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CircuitState {
    /// Calls go through, and are counted.
    Closed,
    /// Calls are refused, but for probes. An adaptive breaker stays in this state while it probes.
    Open,
    /// One call at a time goes through, to learn whether the dependency has recovered.
    HalfOpen,
}

impl fmt::Display for CircuitState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half-open",
        })
    }
}

/// One change of a breaker's state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateChange {
    /// The breaker's name.
    pub name: Arc<str>,
    /// The state before.
    pub from: CircuitState,
    /// The state after.
    pub to: CircuitState,
    /// Why it changed.
    pub cause: ChangeCause,
    /// When, by the wall clock.
    pub at: SystemTime,
}

/// Why a breaker changed state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChangeCause {
    /// The rolling window reached the volume threshold and the error percentage.
    ErrorRate,
    /// Too many calls in a row failed: the threshold that was set or, for an adaptive breaker, all of
    /// them for longer than successes are usually apart.
    ConsecutiveFailures,
    /// The rolling window reached the volume threshold and the slow-call percentage.
    SlowCallRate,
    /// The sleep window was over, and a probe was admitted.
    Probing,
    /// A probe failed, timed out or was slow.
    ProbeFailed,
    /// Enough probes succeeded.
    ProbeSucceeded,
    /// The breaker was forced, released or disabled.
    Forced,
}

impl fmt::Display for ChangeCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ErrorRate => "too many errors",
            Self::ConsecutiveFailures => "calls kept failing",
            Self::SlowCallRate => "too many slow calls",
            Self::Probing => "sleep window over",
            Self::ProbeFailed => "probe failed",
            Self::ProbeSucceeded => "probe succeeded",
            Self::Forced => "set by code or configuration",
        })
    }
}

/// A breaker at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CircuitSnapshot {
    /// Its state.
    pub state: CircuitState,
    /// Whether it is held in that state: forced open, forced closed or disabled.
    pub forced: bool,
    /// The calls that count in its rolling window. The window starts afresh when it closes.
    pub calls: u64,
    /// How many of those were errors.
    pub errors: u64,
    /// How many of those were slow, if the slow-call rule is on.
    pub slow_calls: u64,
    /// How many calls in a row have been errors.
    pub consecutive_failures: u32,
    /// How many calls the window must hold before a percentage can open the circuit.
    pub request_volume_threshold: u32,
    /// How many probes have succeeded since it became half-open.
    pub successful_probes: u32,
    /// How long until it admits a probe. `None` when closed or forced open.
    pub next_probe_in: Option<Duration>,
    /// Whether it is the adaptive breaker. Otherwise it is Hystrix's.
    pub is_adaptive: bool,
    /// The outage that it is in. `None` when closed.
    pub outage: Option<Outage>,
    /// Its last 16 outages and forced spells, oldest first, and then the one that it is in.
    pub incidents: Vec<Incident>,
    /// Its last eight changes of state, oldest first.
    pub recent_changes: Vec<StateChange>,
}

/// The time from a circuit's opening until it closes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outage {
    /// When the circuit opened, by the wall clock.
    pub since: SystemTime,
    /// How long ago that is.
    pub lasted: Duration,
    /// Why it opened.
    pub cause: ChangeCause,
    /// How many probes have failed since.
    pub failed_probes: u32,
}

impl CircuitSnapshot {
    /// The share of errors among the calls, from 0 to 100, rounded down.
    pub fn error_percentage(&self) -> u64 {
        (self.errors * 100).checked_div(self.calls).unwrap_or(0)
    }
}
