//! The moment at which the nearest timeout around a call will expire.

use std::time::Duration;

use super::{CURRENT, set_for_now};
use crate::{
    judge::margin,
    support::{Nanos, Timestamp},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub(crate) at: Timestamp,
    /// The length of the nearest timeout, which a deadline further out may have cut short.
    pub(crate) timeout: Nanos,
}

impl Deadline {
    pub(crate) const NONE: Self = Self {
        at: Timestamp::NEVER,
        timeout: Nanos::FOREVER,
    };

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.with(|current| Self {
            at: current.deadline.get(),
            timeout: current.timeout.get(),
        })
    }

    /// Holds until the guard is dropped.
    #[inline]
    pub(crate) fn set(self) -> impl Sized {
        (
            set_for_now(|current| &current.deadline, self.at),
            set_for_now(|current| &current.timeout, self.timeout),
        )
    }

    /// Like [`set`](Self::set), but earlier by `reserve`.
    pub(crate) fn set_less(self, reserve: Nanos) -> impl Sized {
        let reserved = set_for_now(|current| &current.reserved, Self::reserved() + reserve);
        (self.by(self.at - reserve).set(), reserved)
    }

    /// How long after the current deadline a call may still run, if no timer inside ends it.
    #[inline]
    pub(crate) fn reserved() -> Nanos {
        CURRENT.with(|current| current.reserved.get())
    }

    #[inline]
    pub(crate) fn is_set(self) -> bool {
        self.at != Timestamp::NEVER
    }

    pub(crate) fn left(self, now: Timestamp) -> Option<Nanos> {
        self.is_set().then(|| self.at - now)
    }

    /// The same, but no later than `at`.
    #[inline]
    pub(crate) fn by(self, at: Timestamp) -> Self {
        let at = self.at.min(at);
        Self { at, ..self }
    }

    /// A little earlier, so that an answer given at that moment gets out before this one.
    pub(crate) fn with_margin(self) -> Self {
        if !self.is_set() {
            return self;
        }
        self.by(self.at - margin(self.at - Timestamp::now()))
    }
}

/// A timeout in the same stack as the layer that asks, which makes it the call's own. The layers of
/// a stack call each other within one `Service::call`, and only then can they see this.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stacked {
    /// Shared, since the clock is the dearest part of a healthy call.
    pub(crate) started: Timestamp,
    pub(crate) timeout: Nanos,
}

impl Stacked {
    pub(crate) const NONE: Self = Self {
        started: Timestamp::NEVER,
        timeout: Nanos::FOREVER,
    };

    /// Tells the layers inside, until the guard is dropped, that the nearest timeout is theirs.
    #[inline]
    pub(crate) fn tell_inward(started: Timestamp) -> impl Sized {
        set_for_now(|current| &current.outside, started)
    }

    #[inline]
    pub(crate) fn outside() -> Option<Self> {
        CURRENT.with(|current| {
            let (started, timeout) = (current.outside.get(), current.timeout.get());
            Self { started, timeout }.if_any()
        })
    }

    #[inline]
    pub(crate) fn tell_outward(self) {
        CURRENT.with(|current| current.inside.set(self));
    }

    #[inline]
    pub(crate) fn inside() -> Option<Self> {
        CURRENT.with(|current| current.inside.get()).if_any()
    }

    #[inline]
    fn if_any(self) -> Option<Self> {
        (self.started != Timestamp::NEVER).then_some(self)
    }
}

/// How long until the nearest timeout around the running call expires, if there is one.
///
/// Nested layers and commands keep to it by themselves. Use it to pass the deadline to something
/// that they cannot see, such as a database's statement timeout.
pub fn time_left() -> Option<Duration> {
    Deadline::current().left(Timestamp::now()).map(Into::into)
}
