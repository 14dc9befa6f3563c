//! Measures a call's times, which a layer needs in order to have it judged.

use crate::{
    context::{Deadline, Report, Stacked},
    judge::Timing,
    support::{Flag, Nanos, Timestamp},
};

pub(crate) struct Watch {
    /// `NEVER` until the first poll, unless a timeout has read the clock.
    pub(crate) started: Timestamp,
    /// The call's own timeout.
    timeout: Nanos,
    /// True if that timeout is inside the layer that watches, and not around it.
    pub(crate) is_timed_inside: Flag,
    /// The caller's deadline at the last poll. It is saved because the drop may happen outside the
    /// caller's context.
    callers: Deadline,
    reserved: Nanos,
    pub(crate) report: Report,
}

impl Watch {
    pub(crate) const IDLE: Self = Self {
        started: Timestamp::NEVER,
        timeout: Nanos::FOREVER,
        is_timed_inside: Flag::new(false),
        callers: Deadline::NONE,
        reserved: Nanos::ZERO,
        report: Report::EMPTY,
    };

    /// Call this just before the inner `Service::call`.
    #[inline]
    pub(crate) fn before_call() {
        Stacked::NONE.tell_outward();
    }

    /// Call this just after it. `started` is `Some` if the layer has read the clock itself.
    #[inline]
    pub(crate) fn after_call(started: Option<Timestamp>) -> Self {
        let inside = Stacked::inside();
        let own = inside.or_else(Stacked::outside).unwrap_or(Stacked::NONE);
        Self {
            started: started.unwrap_or(own.started),
            timeout: own.timeout,
            is_timed_inside: Flag::new(inside.is_some()),
            callers: Deadline::NONE,
            reserved: Nanos::ZERO,
            report: Report::EMPTY,
        }
    }

    #[inline]
    pub(crate) fn before_poll(&mut self) {
        if self.started == Timestamp::NEVER {
            self.started = Timestamp::now();
        }
        Report::clear();
    }

    #[inline]
    pub(crate) fn after_poll(&mut self) {
        self.report.listen();
        self.callers = Deadline::current();
        if self.callers.is_set() {
            self.reserved = Deadline::reserved();
        }
    }

    #[inline]
    pub(crate) fn dependencys_time(&self, now: Timestamp) -> Nanos {
        self.report.dependencys_time(self.started.min(now), now)
    }

    #[inline]
    pub(crate) fn has_outlived_its_timeout(&self, had: Nanos) -> bool {
        had > self.timeout
    }

    pub(crate) fn timing(&self, now: Timestamp) -> Timing {
        let (had, left) = (self.dependencys_time(now), self.callers.left(now));
        let past_own = self.is_timed_inside.get().then(|| had - self.timeout);
        let past_callers = left.map(|left| Nanos::ZERO - left - self.reserved);
        Timing {
            had,
            timeout: self.timeout.finite(),
            callers_timeout: self.callers.timeout.finite(),
            left,
            late: past_own.max(past_callers).unwrap_or_default(),
            is_queued: self.report.is_queued(),
        }
    }
}
