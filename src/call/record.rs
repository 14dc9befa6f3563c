//! What is known of one call. It is the only source of the judge's [`Timing`].

use crate::{
    context::{Deadline, Report, Stacked},
    judge::Timing,
    support::{Nanos, Timestamp},
};

pub(crate) struct Call {
    /// Each is `NEVER` until a guard asks for it, since reading the clock is the slowest step of a
    /// healthy call.
    started: Timestamp,
    ended: Timestamp,
    /// The call's own timeout, which may belong to another layer of the same stack.
    pub(crate) timeout: Nanos,
    /// The caller's deadline at the last poll. It is saved because the call may be dropped outside
    /// the caller's context.
    pub(crate) callers: Deadline,
    /// The time that fallbacks have taken off that deadline, for their own use.
    reserved: Nanos,
    pub(crate) report: Report,
    /// Whether the timeout is this layer's or one further in. Otherwise it is around this layer.
    pub(super) holds_timeout: bool,
    /// False while the call is still inside `Service::call`.
    pub(crate) is_polled: bool,
    pub(crate) has_been_pending: bool,
}

impl Call {
    /// `timeout` is `Some` if this layer is the one that times the call.
    #[inline]
    pub(super) fn begin(timeout: Option<Nanos>) -> Self {
        let own = match timeout {
            Some(timeout) => Stacked {
                started: Timestamp::now(),
                timeout,
            },
            None => Stacked::outside().unwrap_or(Stacked::NONE),
        };
        Self {
            started: own.started,
            ended: Timestamp::NEVER,
            timeout: own.timeout,
            callers: Deadline::current(),
            reserved: Nanos::ZERO,
            report: Report::EMPTY,
            holds_timeout: timeout.is_some(),
            is_polled: false,
            has_been_pending: false,
        }
    }

    /// Takes the timeout of a layer further in as the call's own.
    #[inline]
    pub(super) fn adopt(&mut self, inside: Stacked) {
        self.started = self.started.min(inside.started);
        (self.timeout, self.holds_timeout) = (inside.timeout, true);
    }

    #[inline]
    pub(super) fn note_callers_deadline(&mut self) {
        self.is_polled = true;
        (self.callers, self.reserved) = (Deadline::current(), Deadline::reserved());
    }

    /// When the call began. The first to ask reads the clock.
    #[inline]
    pub(crate) fn started(&mut self) -> Timestamp {
        if self.started == Timestamp::NEVER {
            self.started = Timestamp::now();
        }
        self.started
    }

    /// The time while the call is being admitted. Unless it has waited, that is when it began.
    #[inline]
    pub(crate) fn admitting_at(&mut self) -> Timestamp {
        match self.is_polled {
            true => Timestamp::now(),
            false => self.started(),
        }
    }

    /// The deadline of a call that is timed here, before anything has moved it.
    #[inline]
    pub(super) fn first_deadline(&self) -> Deadline {
        let own = self.timeout.finite().map(|it| self.started + it);
        Deadline {
            at: self.callers.at.min(own.unwrap_or(Timestamp::NEVER)),
            timeout: self.nearest_timeout(),
        }
    }

    /// Leaves out all that has gone before, which was a patient call's wait.
    pub(crate) fn restart(&mut self, now: Timestamp) {
        self.started = now;
    }

    /// When a call that has a timeout began.
    #[inline]
    pub(super) fn timed_from(&self) -> Timestamp {
        self.started
    }

    /// When the call ended. The first to ask reads the clock, so ask only while settling it.
    #[inline]
    pub(crate) fn ended(&mut self) -> Timestamp {
        if self.ended == Timestamp::NEVER {
            self.ended = Timestamp::now();
            self.started = self.started.min(self.ended);
        }
        self.ended
    }

    /// Like [`ended`](Self::ended), but takes a call that was never pending to have taken no time,
    /// if that saves reading the clock.
    #[inline(always)]
    pub(crate) fn ended_roughly(&mut self) -> Timestamp {
        if self.holds_timeout && !self.has_been_pending {
            self.end_at_its_start();
        }
        self.ended()
    }

    /// Saves reading the clock for a call that took no time, unless its end is known.
    #[inline]
    pub(super) fn end_at_its_start(&mut self) {
        if self.ended == Timestamp::NEVER {
            self.ended = self.started;
        }
    }

    /// The call's own timeout or, if it has none, the nearest one further out.
    #[inline]
    pub(crate) fn nearest_timeout(&self) -> Nanos {
        self.timeout.finite().unwrap_or(self.callers.timeout)
    }

    /// The time up to `now`, less the waits in a queue and for the caller's upload.
    #[inline(always)]
    pub(crate) fn dependencys_time(&self, now: Timestamp) -> Nanos {
        self.report.dependencys_time(self.started.min(now), now)
    }

    pub(crate) fn timing(&self, now: Timestamp) -> Timing {
        let (had, left) = (self.dependencys_time(now), self.callers.left(now));
        let past_own = self.holds_timeout.then(|| had - self.timeout);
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
