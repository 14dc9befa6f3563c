//! The moment at which the innermost timeout around a call will expire.

use std::{cell::Cell, time::Duration};

use super::{Transfer, set_for_now};
use crate::{
    Error, ErrorKind,
    error::Reason,
    support::{Nanos, Timestamp},
};

/// The most that one step of a chain keeps back for its own fallback or answer.
const MAX_HEADROOM: Nanos = Nanos::from_millis(10);
/// How long before a deadline an error can be its doing: the headroom of five steps.
const MAX_SLACK: Nanos = Nanos(5 * MAX_HEADROOM.0);

// Two cells: copying both words at once, just after they were written, stalls the processor.
thread_local! {
    static AT: Cell<Timestamp> = const { Cell::new(Deadline::NONE.at) };
    static TIMEOUT: Cell<Nanos> = const { Cell::new(Deadline::NONE.timeout) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub(crate) at: Timestamp,
    /// The configured timeout of whoever set it, which a caller's deadline may have cut short.
    pub(crate) timeout: Nanos,
}

impl Deadline {
    pub(crate) const NONE: Self = Self {
        at: Timestamp::NEVER,
        timeout: Nanos::FOREVER,
    };

    #[inline]
    pub(crate) fn current() -> Self {
        Self {
            at: AT.get(),
            timeout: TIMEOUT.get(),
        }
    }

    /// The deadline of a call that starts `now`: its own, or its caller's if that comes first.
    #[inline]
    pub(crate) fn starting(now: Timestamp, timeout: Nanos) -> Self {
        let callers = Self::current();
        if timeout == Nanos::FOREVER {
            return callers;
        }
        Self {
            at: callers.at.min(now + timeout),
            timeout,
        }
    }

    #[inline]
    pub(crate) fn is_set(self) -> bool {
        self.at != Timestamp::NEVER
    }

    /// Fails if the running call's time is up, so that work that waited its turn does not start.
    pub(crate) fn check() -> Result<(), Error> {
        let deadline = Self::current();
        let is_untimed = || Transfer::current().is_some_and(|transfer| transfer.is_untimed());
        if !deadline.is_set() || Timestamp::now() < deadline.at || is_untimed() {
            return Ok(());
        }
        let had = Duration::ZERO;
        Err(Error::new(
            ErrorKind::Timeout,
            Reason::CallersDeadline { had },
        ))
    }

    /// Holds until the guard is dropped.
    #[inline(always)]
    pub(crate) fn set(self) -> impl Sized {
        (
            set_for_now(&AT, self.at),
            set_for_now(&TIMEOUT, self.timeout),
        )
    }

    /// Runs `work` under this deadline.
    #[inline(always)]
    pub(crate) fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        let _restore = self.set();
        work()
    }

    /// A little earlier, so that what follows a timeout further in can finish before this one.
    pub(crate) fn with_headroom(self) -> Self {
        if !self.is_set() {
            return self;
        }
        let tenth = Nanos((self.at - Timestamp::now()).0 / 10);
        Self {
            at: self.at - tenth.clamp(Nanos::ZERO, MAX_HEADROOM),
            ..self
        }
    }

    /// Whether a call that began at `started` had time enough to be blamed for reaching this.
    pub(crate) fn blames(self, started: Timestamp) -> bool {
        (self.at - started).0 >= self.timeout.0 / 2
    }

    /// Whether a call that began at `started` lost much of its time, waiting for its caller's
    /// upload until `turn`. The dependency may need nearly all that it is allowed.
    pub(crate) fn was_eaten_into(self, started: Timestamp, turn: Timestamp) -> bool {
        (turn - started).0 > (self.at - started).0 / 10
    }

    /// Whether this deadline may be why a call that began at `started` is ending `now`.
    pub(crate) fn is_near(self, started: Timestamp, now: Timestamp) -> bool {
        let slack = MAX_SLACK.min(Nanos((self.at - started).0 / 2));
        self.is_set() && now >= self.at - slack
    }

    /// Whether a failure `now` is likely the echo of a deadline that was too short to blame anyone.
    pub(crate) fn excuses(self, started: Timestamp, now: Timestamp) -> bool {
        self.is_near(started, now) && !self.blames(started)
    }
}

/// How long until the nearest timeout around the running call expires, if there is one.
///
/// Nested layers and commands keep to it by themselves. Use it to pass the deadline to something
/// that they cannot see, such as a database's statement timeout.
pub fn time_left() -> Option<Duration> {
    let deadline = Deadline::current();
    deadline
        .is_set()
        .then(|| (deadline.at - Timestamp::now()).into())
}
