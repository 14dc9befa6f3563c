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

    /// Makes this the current deadline, until the result is dropped.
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

    /// How much earlier fallbacks have made the current deadline. A call with no timer of its own
    /// may run that far past it.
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

    /// This deadline, or `at` if that is earlier.
    #[inline]
    pub(crate) fn by(self, at: Timestamp) -> Self {
        let at = self.at.min(at);
        Self { at, ..self }
    }

    /// A slightly earlier deadline, so that an answer given then still arrives before this one.
    pub(crate) fn with_margin(self) -> Self {
        if !self.is_set() {
            return self;
        }
        self.by(self.at - margin(self.at - Timestamp::now()))
    }
}

/// Tells a layer about a timeout in its own stack, so that it can tell the call's own timeout from
/// a caller's. The layers of one stack call each other within one `Service::call`, and this is
/// visible only during that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stacked {
    /// When the call began. Layers share it, since reading the clock is the slowest part of a
    /// healthy call.
    pub(crate) started: Timestamp,
    pub(crate) timeout: Nanos,
}

impl Stacked {
    pub(crate) const NONE: Self = Self {
        started: Timestamp::NEVER,
        timeout: Nanos::FOREVER,
    };

    /// Tells the layers inside, until the result is dropped, that the nearest timeout is theirs.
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
