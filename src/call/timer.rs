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

use crate::{
    context::{Deadline, Report, Stacked},
    error::{Error, Knob, Reason},
    judge::{Ending, STALL, Timing, margin},
    support::{Flag, Nanos, Timestamp},
};

/// The most time that a call is given back after our own process has stood still.
const MAX_GRACE: Nanos = Nanos::from_millis(1000);

pin_project! {
    pub(crate) struct Timer {
        // Made at the first `Pending`: a call that is ready at once never needs it.
        #[pin]
        sleep: Option<Sleep>,
        allowance: Allowance,
    }
}

struct Allowance {
    started: Timestamp,
    timeout: Nanos,
    knob: &'static Knob,
    /// The moment that the sleep is set for.
    wakes_at: Timestamp,
    /// How long our process stood still, and the end of the time given back for that.
    stall: Option<Box<(Nanos, Timestamp)>>,
    /// The last poll before the timeout has been put off once already, because the task had used up
    /// tokio's cooperative budget.
    was_starved: Flag,
    report: Report,
}

impl Timer {
    /// With a `timeout` of `FOREVER`, it keeps only to the caller's deadline.
    #[inline]
    pub(crate) fn start(timeout: Nanos, knob: &'static Knob) -> Self {
        Self {
            sleep: None,
            allowance: Allowance::new(Timestamp::now(), timeout, knob),
        }
    }

    /// Sets the deadline for the inner `Service::call`, until the guard is dropped. Fails if there
    /// is no time left to start the call.
    #[inline]
    pub(crate) fn before_call(&self) -> Result<impl Sized + use<>, Error> {
        let Allowance {
            started,
            timeout,
            knob,
            ..
        } = self.allowance;
        let callers = Deadline::current();
        let deadline = within(callers, started + timeout, timeout);
        if deadline.at <= started {
            return Err(no_time(started, timeout, knob));
        }
        Ok((deadline.set(), Stacked::tell_inward(started)))
    }

    #[inline]
    pub(crate) fn after_call(&self) {
        let Allowance {
            started, timeout, ..
        } = self.allowance;
        Stacked { started, timeout }.tell_outward();
    }

    /// Polls `call` under the deadline. The owner must drop the call if this gives an error.
    #[inline]
    pub(crate) fn poll<T>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut call: impl FnMut(&mut Context<'_>) -> Poll<Result<T, Error>>,
    ) -> Poll<Result<T, Error>> {
        let timer = self.project();
        let (mut sleep, this) = (timer.sleep, timer.allowance);
        let callers = Deadline::current();
        loop {
            // Even when the time is up, the call gets one more poll. A ready answer then wins, and
            // so does the fallback of an inner timeout that has the same deadline.
            let is_due = sleep.is_some() && ready!(this.poll_is_due(sleep.as_ref(), callers, cx));

            Report::clear();
            let deadline = this.deadline(callers).set();
            let progress = call(cx);
            drop(deadline);
            this.report.listen();
            match progress {
                Poll::Ready(Ok(response)) => return Poll::Ready(Ok(response)),
                Poll::Ready(Err(error)) => return Poll::Ready(Err(this.review(callers, error))),
                Poll::Pending => ready!(this.poll_sleep(sleep.as_mut(), callers, is_due, cx))?,
            }
        }
    }
}

/// The deadline for the calls inside a timeout that ends at `own`.
#[inline]
fn within(callers: Deadline, own: Timestamp, timeout: Nanos) -> Deadline {
    match timeout.finite() {
        Some(timeout) => Deadline {
            at: callers.at.min(own),
            timeout,
        },
        None => callers,
    }
}

/// The error for a call that has no time to start. It takes no reference to the timer, so that the
/// compiler can build a healthy call's timer in place.
#[cold]
fn no_time(started: Timestamp, timeout: Nanos, knob: &'static Knob) -> Error {
    let allowance = Allowance::new(started, timeout, knob);
    allowance.error(Deadline::current(), started).sent(false)
}

impl Allowance {
    #[inline]
    fn new(started: Timestamp, timeout: Nanos, knob: &'static Knob) -> Self {
        Self {
            started,
            timeout,
            knob,
            wakes_at: Timestamp::NEVER,
            stall: None,
            was_starved: Flag::new(false),
            report: Report::EMPTY,
        }
    }

    /// Whether the time is up. `Pending` if it is, but the task has no cooperative budget left for
    /// the call's last poll.
    fn poll_is_due(
        &mut self,
        sleep: Pin<&Option<Sleep>>,
        callers: Deadline,
        cx: &mut Context<'_>,
    ) -> Poll<bool> {
        let has_fired = sleep.as_pin_ref().is_some_and(|sleep| sleep.is_elapsed());
        let is_due = (has_fired || callers.at <= self.wakes_at) && self.is_due(callers, has_fired);
        if is_due {
            let _unspent = ready!(coop::poll_proceed(cx));
        }
        Poll::Ready(is_due)
    }

    /// Runs after a poll that gave no answer: fails the call if its time is up, and otherwise sets
    /// the sleep. `Ok` means that the sleep has fired, and the call is to be polled again.
    fn poll_sleep(
        &mut self,
        mut sleep: Pin<&mut Option<Sleep>>,
        callers: Deadline,
        was_due: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if was_due && let Some(error) = ready!(self.expire(callers, cx)) {
            return Poll::Ready(Err(error));
        }
        let ends_at = self.ends_at(callers);
        if ends_at != self.wakes_at {
            self.wakes_at = ends_at;
            sleep.set((ends_at != Timestamp::NEVER).then(|| sleep_until(ends_at.to_instant())));
        }
        let Some(sleep) = sleep.as_pin_mut() else {
            return Poll::Pending;
        };
        // A call that uses up the task's budget must not starve its own timer.
        Pin::new(&mut unconstrained(sleep)).poll(cx).map(Ok)
    }

    /// When the call's own timeout expires. An upload or a stall of our process can move this
    /// later.
    #[inline]
    fn own_deadline(&self) -> Timestamp {
        let plain = self.started + self.timeout;
        if self.timeout == Nanos::FOREVER {
            Timestamp::NEVER
        } else if self.report.is_empty() && self.stall.is_none() {
            plain
        } else {
            self.moved_deadline(plain)
        }
    }

    #[cold]
    fn moved_deadline(&self, plain: Timestamp) -> Timestamp {
        match self.report.transfer() {
            Some(transfer) if transfer.is_untimed => Timestamp::NEVER,
            Some(transfer) => self.after_grace(plain + transfer.excused(Timestamp::now())),
            None => self.after_grace(plain),
        }
    }

    fn after_grace(&self, moment: Timestamp) -> Timestamp {
        self.stall
            .as_deref()
            .map_or(moment, |&(_, end)| moment.max(end))
    }

    #[inline]
    fn deadline(&self, callers: Deadline) -> Deadline {
        within(callers, self.own_deadline(), self.timeout)
    }

    /// When the caller's upload will have paused for a whole timeout, if the call is waiting for
    /// it.
    #[inline]
    fn upload_stalls_at(&self) -> Option<Timestamp> {
        let transfer = self.report.transfer().filter(|it| !it.is_untimed)?;
        Some(self.after_grace(transfer.waiting_for_caller_since()? + self.timeout.finite()?))
    }

    #[inline]
    fn ends_at(&self, callers: Deadline) -> Timestamp {
        let deadline = self.deadline(callers).at;
        self.upload_stalls_at()
            .map_or(deadline, |at| at.min(deadline))
    }

    /// Whether the time is up, after allowing for a stall. It reads the clock because, on a runtime
    /// with several threads, the caller's timer can wake us before our own timer for the same
    /// moment has fired.
    #[cold]
    fn is_due(&mut self, callers: Deadline, has_fired: bool) -> bool {
        let now = Timestamp::now();
        let late = now - self.wakes_at;
        if late > STALL && self.stall.is_none() {
            // The answer may be in a socket that no task has had the chance to read.
            let grace = late.min(self.timeout).min(MAX_GRACE);
            self.stall = Some(Box::new((late, now + grace)));
        }
        self.ends_at(callers)
            <= if has_fired {
                now.max(self.wakes_at)
            } else {
                now
            }
    }

    /// The error that ends the call, or `None` if its last poll has moved the deadline.
    #[cold]
    fn expire(&mut self, callers: Deadline, cx: &mut Context<'_>) -> Poll<Option<Error>> {
        let now = Timestamp::now();
        if self.ends_at(callers) > now.max(self.wakes_at) {
            return Poll::Ready(None);
        }
        if !coop::has_budget_remaining() && !self.was_starved.set() {
            let _unspent = ready!(coop::poll_proceed(cx));
        }
        if self.upload_stalls_at().is_some_and(|at| at <= now) {
            let (after, knob) = (self.timeout.into(), *self.knob);
            let reason = Reason::StalledUpload { after, knob };
            return Poll::Ready(Some(Error::of(Ending::UploadFailed, reason)));
        }
        Poll::Ready(Some(self.error(callers, now)))
    }

    #[cold]
    fn error(&self, callers: Deadline, now: Timestamp) -> Error {
        let left = callers.left(now);
        let stalled = self.stall.as_deref().map_or(Nanos::ZERO, |&(late, _)| late);
        let timing = Timing {
            had: self.report.dependencys_time(self.started, now) - stalled,
            timeout: self.timeout.finite(),
            callers_timeout: callers.timeout.finite(),
            left,
            late: Nanos::ZERO - left.unwrap_or_default(),
            is_queued: self.report.is_queued(),
        };
        let error = if callers.at < self.own_deadline() {
            let had = (callers.at - self.started).into();
            Error::of(Ending::CallersDeadline, Reason::CallersDeadline { had })
        } else {
            let reason = Reason::TimedOut {
                after: self.timeout.into(),
                knob: *self.knob,
                advice: self
                    .report
                    .transfer()
                    .and_then(|it| it.advice.get().copied()),
            };
            Error::of(Ending::TimedOut, reason)
        };
        error.with_timing(timing)
    }

    /// Inner calls share our deadline, so one of them may report it first, as its caller's
    /// deadline. This turns that error into our own timeout.
    #[cold]
    fn review(&self, callers: Deadline, error: Error) -> Error {
        let (now, deadline) = (Timestamp::now(), self.deadline(callers));
        if error.ending() != Ending::CallersDeadline || !deadline.is_set() {
            error
        } else if deadline.at - now <= margin(deadline.at - self.started) {
            self.error(callers, now)
        } else if deadline.at < callers.at {
            error.with_ending(Ending::TimedOut)
        } else {
            error
        }
    }
}
