//! Ends a call at its own timeout or its caller's deadline, whichever comes first.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::{
    task::{coop, unconstrained},
    time::{Sleep, sleep_until},
};

use super::Call;
use crate::{
    context::Deadline,
    error::{Error, Knob, Reason},
    judge::{Ending, MAX_GRACE, STALL, Timing, margin},
    support::{Nanos, Timestamp},
};

/// The part of a call that keeps its time. The provided methods keep none.
pub(crate) trait Timer {
    /// `knob` is the setting that raises the call's timeout, or `None` if it is not timed here.
    fn new(knob: Option<&'static Knob>) -> Self;

    /// The deadline for the code inside the call.
    fn deadline(&self, _call: &Call) -> Option<Deadline> {
        None
    }

    /// Whether the time is up. `Pending` if it is, but the task has no cooperative budget left for
    /// the work's last poll.
    fn poll_is_due(self: Pin<&mut Self>, _call: &Call, _cx: &mut Context<'_>) -> Poll<bool> {
        Poll::Ready(false)
    }

    /// Runs after a poll that gave no answer: fails the call if its time is up, and otherwise
    /// sleeps. `Ok` means that the sleep is over, and the work is to be polled again.
    fn poll_sleep(
        self: Pin<&mut Self>,
        _call: &Call,
        _was_due: bool,
        _cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        Poll::Pending
    }

    /// Inner calls share our deadline, so one of them may report it first, as its caller's
    /// deadline. This method turns that error into our own timeout.
    fn review(&self, _call: &Call, error: Error) -> Error {
        error
    }
}

impl Timer for () {
    fn new(_: Option<&'static Knob>) {}
}

pin_project! {
    /// The [`Timer`] of a call that may have a timeout.
    pub(crate) struct Alarm {
        // Made at the first `Pending`: a call that is ready at once never needs it.
        #[pin]
        sleep: Option<Sleep>,
        // `None` if the call is not timed here.
        allowed: Option<TimeAllowed>,
    }
}

struct TimeAllowed {
    knob: &'static Knob,
    /// The moment that the sleep is set for.
    wakes_at: Timestamp,
    overrun: Option<Box<Overrun>>,
}

/// What has kept a call going past its time.
#[derive(Default)]
struct Overrun {
    /// How long our process stood still, and the end of the time given back for that.
    stall: Option<(Nanos, Timestamp)>,
    /// The work's last poll has been put off once, because the task had used up tokio's
    /// cooperative budget.
    was_starved: bool,
}

impl Timer for Alarm {
    #[inline]
    fn new(knob: Option<&'static Knob>) -> Self {
        Self {
            sleep: None,
            allowed: knob.map(TimeAllowed::new),
        }
    }

    #[inline]
    fn deadline(&self, call: &Call) -> Option<Deadline> {
        Some(self.allowed.as_ref()?.deadline(call))
    }

    #[inline]
    fn poll_is_due(self: Pin<&mut Self>, call: &Call, cx: &mut Context<'_>) -> Poll<bool> {
        let this = self.project();
        let (Some(sleep), Some(allowed)) = (this.sleep.as_pin_mut(), this.allowed) else {
            return Poll::Ready(false);
        };
        let has_fired = sleep.is_elapsed();
        let is_due =
            (has_fired || call.callers.at <= allowed.wakes_at) && allowed.is_due(call, has_fired);
        if is_due {
            let _unspent = ready!(coop::poll_proceed(cx));
        }
        Poll::Ready(is_due)
    }

    fn poll_sleep(
        self: Pin<&mut Self>,
        call: &Call,
        was_due: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let mut this = self.project();
        let Some(allowed) = this.allowed else {
            return Poll::Pending;
        };
        if was_due && let Some(error) = ready!(allowed.expire(call, cx)) {
            return Poll::Ready(Err(error));
        }
        let ends_at = allowed.deadline(call).at;
        if ends_at != allowed.wakes_at {
            allowed.wakes_at = ends_at;
            let sleep = (ends_at != Timestamp::NEVER).then(|| sleep_until(ends_at.to_instant()));
            this.sleep.set(sleep);
        }
        let Some(sleep) = this.sleep.as_pin_mut() else {
            return Poll::Pending;
        };
        // Work that uses up the task's budget must not starve its own timer.
        Pin::new(&mut unconstrained(sleep)).poll(cx).map(Ok)
    }

    #[inline]
    fn review(&self, call: &Call, error: Error) -> Error {
        match &self.allowed {
            Some(allowed) if error.ending() == Ending::CallersDeadline => {
                allowed.review(call, error)
            }
            _ => error,
        }
    }
}

/// Refuses a call that has no time to start. `knob` is the setting that raises its timeout.
#[inline]
pub(crate) fn check_time_to_start(call: &Call, knob: &'static Knob) -> Result<(), Error> {
    let started = call.timed_from();
    match call.timeout > Nanos::ZERO && call.callers.at > started {
        true => Ok(()),
        false => Err(TimeAllowed::new(knob).error(call, started).sent(false)),
    }
}

impl TimeAllowed {
    #[inline]
    fn new(knob: &'static Knob) -> Self {
        Self {
            knob,
            wakes_at: Timestamp::NEVER,
            overrun: None,
        }
    }

    fn stall(&self) -> Option<(Nanos, Timestamp)> {
        self.overrun.as_ref()?.stall
    }

    /// When the call's own timeout expires. An upload or a stall of our process can move this
    /// later.
    #[inline]
    fn own_deadline(&self, call: &Call) -> Timestamp {
        let plain = call.timed_from() + call.timeout;
        if call.timeout == Nanos::FOREVER {
            Timestamp::NEVER
        } else if call.report.is_empty() && self.overrun.is_none() {
            plain
        } else {
            self.moved_deadline(call, plain)
        }
    }

    #[cold]
    fn moved_deadline(&self, call: &Call, plain: Timestamp) -> Timestamp {
        let transfer = call.report.transfer();
        let moved = match transfer.map_or(Nanos::ZERO, |it| it.extension(Timestamp::now())) {
            Nanos::FOREVER => Timestamp::NEVER,
            extension => plain + extension,
        };
        self.stall().map_or(moved, |(_, end)| moved.max(end))
    }

    #[inline]
    fn deadline(&self, call: &Call) -> Deadline {
        Deadline {
            at: call.callers.at.min(self.own_deadline(call)),
            timeout: call.nearest_timeout(),
        }
    }

    /// Whether the time is up, after allowing for a stall. It reads the clock because, on a runtime
    /// with several threads, the caller's timer can wake us before our own timer for the same
    /// moment has fired.
    #[cold]
    fn is_due(&mut self, call: &Call, has_fired: bool) -> bool {
        let now = Timestamp::now();
        let late = now - self.wakes_at;
        if late > STALL && self.stall().is_none() {
            // The answer may be in a socket that no task has had the chance to read.
            let grace = late.min(call.timeout).min(MAX_GRACE);
            self.overrun.get_or_insert_default().stall = Some((late, now + grace));
        }
        let reached = if has_fired { self.wakes_at } else { now };
        self.deadline(call).at <= now.max(reached)
    }

    /// The error that ends the call, or `None` if the work's last poll has moved the deadline.
    #[cold]
    fn expire(&mut self, call: &Call, cx: &mut Context<'_>) -> Poll<Option<Error>> {
        let now = Timestamp::now();
        if self.deadline(call).at > now.max(self.wakes_at) {
            return Poll::Ready(None);
        }
        if !coop::has_budget_remaining() {
            let overrun = self.overrun.get_or_insert_default();
            if !std::mem::replace(&mut overrun.was_starved, true) {
                let _unspent = ready!(coop::poll_proceed(cx));
            }
        }
        Poll::Ready(Some(self.error(call, now)))
    }

    #[cold]
    fn error(&self, call: &Call, now: Timestamp) -> Error {
        let error = if call.callers.at < self.own_deadline(call) {
            let had = (call.callers.at - call.timed_from()).into();
            Error::of(Ending::CallersDeadline, Reason::CallersDeadline { had })
        } else {
            let transfer = call.report.transfer();
            let reason = Reason::TimedOut {
                after: call.timeout.into(),
                knob: *self.knob,
                advice: transfer.and_then(|it| it.advice.get().copied()),
            };
            Error::of(Ending::TimedOut, reason)
        };
        // The call has had its time back after a stall, so only the caller's deadline can be late.
        let (timing, stalled) = (call.timing(now), self.stall().unzip().0);
        error.with_timing(Timing {
            had: timing.had - stalled.unwrap_or_default(),
            late: Nanos::ZERO - timing.left.unwrap_or_default(),
            ..timing
        })
    }

    #[cold]
    fn review(&self, call: &Call, error: Error) -> Error {
        let (now, deadline) = (Timestamp::now(), self.deadline(call));
        if !deadline.is_set() {
            error
        } else if deadline.at - now <= margin(deadline.at - call.timed_from()) {
            self.error(call, now)
        } else if deadline.at < call.callers.at {
            error.with_ending(Ending::TimedOut)
        } else {
            error
        }
    }
}
