//! What an adaptive limit shows of itself.

use std::{fmt, time::SystemTime};

/// The last move of an adaptive limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LimitChange {
    /// The limit before.
    pub from: usize,
    /// The limit after.
    pub to: usize,
    /// Why it moved.
    pub cause: LimitCause,
    /// When, by the wall clock.
    pub at: SystemTime,
}

/// Why an adaptive limit moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LimitCause {
    /// It fell, because calls were queueing in the dependency.
    Queueing,
    /// It fell, because no call was being answered in time.
    Timeouts,
    /// It fell for a moment of a long overload, to measure how long calls take with no queue.
    Measuring,
    /// It rose, because calls were refused while the dependency had room.
    Room,
    /// It rose, because lowering it had not made calls any quicker.
    Slower,
    /// It went back to its maximum, because the dependency can take all the calls that come.
    Lifted,
}

impl LimitCause {
    /// Every cause.
    pub const ALL: &[Self] = &[
        Self::Queueing,
        Self::Timeouts,
        Self::Measuring,
        Self::Room,
        Self::Slower,
        Self::Lifted,
    ];

    /// Its name in a label, such as `queueing`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queueing => "queueing",
            Self::Timeouts => "timeouts",
            Self::Measuring => "measuring",
            Self::Room => "room",
            Self::Slower => "slower",
            Self::Lifted => "lifted",
        }
    }
}

impl fmt::Display for LimitCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Queueing => "calls were queueing in the dependency",
            Self::Timeouts => "no call was being answered in time",
            Self::Measuring => "it was measuring the latency with no queue",
            Self::Room => "the dependency had room for more",
            Self::Slower => "the dependency is slower, but not overloaded",
            Self::Lifted => "the overload has passed",
        })
    }
}
