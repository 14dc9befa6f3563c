//! The words of each error: the limit that was hit, and the setting that raises it.

use std::{fmt, sync::Arc, time::Duration};

use tower::BoxError;

use super::Source;
use crate::settings::{Property, table};

/// The setting or method that raises a limit, for an error to name.
#[derive(Clone, Copy, Debug)]
#[allow(
    unnameable_types,
    unreachable_pub,
    private_interfaces,
    reason = "named only by a sealed trait"
)]
pub enum Knob {
    Setting(&'static Property),
    /// For a layer that belongs to no command, and so reads no property.
    Code(&'static str),
}

impl fmt::Display for Knob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting(property) => property.fmt(f),
            Self::Code(method) => write!(f, "the value given to `{method}`"),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Reason {
    Source(Source),
    TimedOut {
        after: Duration,
        knob: Knob,
        advice: Option<&'static str>,
    },
    CallersDeadline {
        had: Duration,
    },
    #[cfg(feature = "http")]
    StalledUpload {
        after: Duration,
        knob: Knob,
    },
    CircuitOpen {
        /// The threshold that was reached. `None` for the adaptive breaker.
        rule: Option<(&'static Property, u32)>,
        /// `None` while a probe runs.
        probe_in: Option<Duration>,
    },
    ForcedOpen {
        by_hand: bool,
    },
    /// A limit on concurrent work was reached.
    Full {
        limit: usize,
        /// What was counted, such as `calls are running`.
        what: &'static str,
        knob: Knob,
    },
    /// An adaptive limit below its maximum was reached.
    Overloaded {
        limit: usize,
    },
    /// Calls that compute, and never await, have kept this call waiting for a runtime's thread.
    ThreadsBusy {
        waited: Duration,
    },
    OverRate {
        calls: usize,
        period: Duration,
        knob: Knob,
    },
    OverQuota {
        /// The calls a second, once they are known.
        rate: Option<f64>,
    },
    /// A patient call found no place in the waiting room.
    NoPlaceToWait,
    /// The call got its turn with less time left than calls take.
    TooLate {
        left: Duration,
        needed: Duration,
    },
    PoolFull {
        pool: Arc<str>,
        threads: usize,
        queue: usize,
        /// The setting that gives the number of threads.
        size: &'static Property,
    },
    /// The pool's queue has room, but its calls wait too long.
    PoolBehind {
        pool: Arc<str>,
        threads: usize,
        size: &'static Property,
    },
    /// The pool has room, but keeps it for the other keys of a keyed layer.
    PoolShareTaken {
        pool: Arc<str>,
        threads: usize,
        size: &'static Property,
    },
}

impl Reason {
    pub(crate) fn source(error: impl Into<BoxError>) -> Self {
        Self::Source(Source::new(error))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(source) => source.fmt(f),
            Self::TimedOut {
                after,
                knob,
                advice,
            } => {
                write!(f, "timed out after {after:?}, as set by {knob}")?;
                advice.map_or(Ok(()), |advice| write!(f, "; {advice}"))
            }
            Self::CallersDeadline { had } => write!(
                f,
                "timed out at its caller's deadline, which left it {had:.1?}",
            ),
            #[cfg(feature = "http")]
            Self::StalledUpload { after, knob } => write!(
                f,
                "timed out: the caller's request body sent nothing for {after:?}; raise {knob} or \
                 declare the call with `client_streaming`",
            ),
            Self::CircuitOpen { rule, probe_in } => {
                f.write_str("was short-circuited: the circuit opened when ")?;
                match rule {
                    Some((setting, value)) => write!(f, "{setting} of {value} was reached, and ")?,
                    None => f.write_str("nothing succeeded, and ")?,
                }
                match probe_in {
                    Some(wait) => write!(f, "admits a probe in {wait:.1?}"),
                    None => f.write_str("a probe is running"),
                }
            }
            Self::ForcedOpen { by_hand: true } => f.write_str(
                "was short-circuited: the circuit is held open by its handle, until `clear_force`",
            ),
            Self::ForcedOpen { by_hand: false } => write!(
                f,
                "was short-circuited: the circuit is held open by {}",
                *table::FORCE_OPEN
            ),
            Self::TooLate { left, needed } => write!(
                f,
                "was rejected: the bulkhead was full until only {left:.1?} was left, and calls \
                 take {needed:.1?}"
            ),
            Self::Full { limit, what, knob } => {
                write!(
                    f,
                    "was rejected: {limit} {what}, which is the limit; raise {knob} to allow more"
                )
            }
            Self::OverRate {
                calls,
                period,
                knob,
            } => write!(
                f,
                "was rejected: the rate limit is {calls} calls in {period:?}; raise {knob} to allow more"
            ),
            Self::OverQuota { rate } => {
                f.write_str("was rejected: the dependency throttles calls")?;
                rate.map_or(Ok(()), |rate| write!(f, " beyond about {rate:.1} a second"))
            }
            Self::NoPlaceToWait => {
                f.write_str("was rejected: a million patient calls are waiting, which is the limit")
            }
            Self::Overloaded { limit } => write!(
                f,
                "was rejected: the dependency is overloaded, and the adaptive limit holds it to \
                 {limit} calls at once"
            ),
            Self::ThreadsBusy { waited } => write!(
                f,
                "was rejected: it waited {waited:.0?} for a thread, behind calls that compute and \
                 never await"
            ),
            Self::PoolFull {
                pool,
                threads,
                queue,
                size,
            } => write!(
                f,
                "was rejected: pool `{}` is full at {threads} running and {queue} queued; raise {size} \
                 or {} to allow more",
                pool.escape_debug(),
                *table::MAX_QUEUE_SIZE,
            ),
            Self::PoolBehind {
                pool,
                threads,
                size,
            } => write!(
                f,
                "was rejected: pool `{}`, of size {threads}, cannot keep up with its queue; \
                 raise {size} to allow more",
                pool.escape_debug(),
            ),
            Self::PoolShareTaken {
                pool,
                threads,
                size,
            } => write!(
                f,
                "was rejected: its key holds its share of pool `{}`, of size {threads}, and \
                 the rest is kept for other keys; raise {size} to allow more",
                pool.escape_debug(),
            ),
        }
    }
}
