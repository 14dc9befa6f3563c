//! Decides what the end of a call means: which error its caller gets, and whether the breaker
//! counts it. Layers and adapters only gather the facts, and call [`judge`].
//!
//! A call that ends with no answer before its timeout counts only if it was *overdue*: it had
//! waited much longer than the dependency's successes take.

mod kind;
#[cfg(test)]
mod tests;

pub use kind::ErrorKind;

use crate::support::Nanos;

/// No call is overdue sooner, however quick the dependency usually is.
const SOONEST_OVERDUE: Nanos = Nanos::from_millis(50);
/// A wait this long is overdue even if there is no success to compare it with.
const LONG_WAIT: Nanos = Nanos::from_millis(500);
/// The most time that one service in a chain takes off a deadline, so that its answer arrives
/// before that deadline.
const MAX_MARGIN: Nanos = Nanos::from_millis(10);
/// How early a peer may give up on a deadline that we sent: `MAX_MARGIN` for each of five services.
const MAX_PEER_MARGIN: Nanos = Nanos::from_millis(50);
/// A timer that fires later than this shows that our own process stood still.
pub(crate) const STALL: Nanos = Nanos::from_millis(20);
/// The most time that a call or a peer is given back after such a stall.
pub(crate) const MAX_GRACE: Nanos = Nanos::from_millis(1000);

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    not(feature = "http"),
    allow(dead_code, reason = "some come only from adapters")
)]
pub(crate) enum Ending {
    Success,
    /// An error, a panic or a failing response.
    Failure,
    BadRequest,
    /// The caller's request body broke off or stalled.
    UploadFailed,
    /// The dependency asked us to slow down. `is_failure` is true if the adapter's rule also calls
    /// that response a failure.
    Pushback {
        is_failure: bool,
    },
    /// The dependency says that it ran out of time, and we had sent it a deadline.
    ReportedTimeout,
    /// The user's code reported that the dependency gave up at a time limit of its own.
    DependencyTimedOut,
    /// The call's own timeout ended the wait.
    TimedOut,
    /// A time limit that the caller chose ended the wait.
    CallersDeadline,
    /// The call was dropped.
    CallerLeft,
    /// One of the call's own layers refused it.
    Refused(ErrorKind),
    /// Another command or breaker, nested in this call, refused a call of its own.
    RefusedFurtherIn,
}

/// The times of a call, as it ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    /// How long the dependency had the call: the call's time, less its waits for a permit, a thread
    /// or the caller's upload.
    pub(crate) had: Nanos,
    /// The call's own timeout.
    pub(crate) timeout: Option<Nanos>,
    /// The nearest timeout further out.
    pub(crate) callers_timeout: Option<Nanos>,
    /// How long the caller's deadline still had to run.
    pub(crate) left: Option<Nanos>,
    /// How long ago one of our timers should have ended the call.
    pub(crate) late: Nanos,
    /// The call was still waiting for a permit or a thread.
    pub(crate) is_queued: bool,
}

impl Timing {
    /// For an ending whose verdict does not depend on its times.
    pub(crate) const UNKNOWN: Self = Self {
        had: Nanos::ZERO,
        timeout: None,
        callers_timeout: None,
        left: None,
        late: Nanos::ZERO,
        is_queued: false,
    };
}

/// What a breaker knows of its dependency's successes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct History {
    /// The slowest success in the rolling window. If the window holds none, the slowest of the
    /// last successes that it held.
    pub(crate) slowest_success: Option<Nanos>,
    pub(crate) window_has_success: bool,
}

/// A [`History`], or a closure that fetches one. Fetching takes a lock, and few verdicts need it.
pub(crate) trait Recall {
    fn recall(&self) -> Option<History>;
}

impl Recall for Option<History> {
    fn recall(&self) -> Option<History> {
        *self
    }
}

impl<F: Fn() -> Option<History>> Recall for F {
    fn recall(&self) -> Option<History> {
        self()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    /// What the caller gets: `None` for a response, and for a caller who has left.
    pub(crate) kind: Option<ErrorKind>,
    pub(crate) lesson: Lesson,
}

impl Verdict {
    pub(crate) const SUCCESS: Self = Self {
        kind: None,
        lesson: Lesson::Success,
    };
}

/// What the breaker learns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lesson {
    Success,
    /// An error: the dependency gave a failing answer.
    Failure,
    /// An error: the dependency had the whole timeout, and gave no answer.
    Timeout,
    /// An error: the call was ended early, but was overdue. A later success that is slow enough
    /// shows that the caller was merely impatient.
    Overdue,
    /// Like `Overdue`, but ended before a long wait, so any later success excuses it.
    OverdueEarly,
    /// Our bulkhead was full, which is an error only while all the calls that fill it hang.
    Full,
    /// Nothing: time ran out too early to blame the dependency.
    CutShort,
    Nothing,
}

impl Lesson {
    /// Whether the dependency is blamed.
    pub(crate) fn is_error(self) -> bool {
        use Lesson::{Failure, Overdue, OverdueEarly, Timeout};
        matches!(self, Failure | Timeout | Overdue | OverdueEarly)
    }
}

/// Judges one call. With no `history`, no call is overdue. The error's kind never depends on the
/// history.
#[inline]
pub(crate) fn judge(ending: Ending, timing: Timing, history: impl Recall) -> Verdict {
    use ErrorKind::{BadRequest, Failure, RateLimited, ShortCircuited, Timeout};

    let unanswered = || lesson_of_no_answer(timing, &history);
    let (kind, lesson) = match ending {
        Ending::Success => (None, Lesson::Success),
        Ending::BadRequest | Ending::UploadFailed => (Some(BadRequest), Lesson::Nothing),
        Ending::Pushback { is_failure: false } => (Some(BadRequest), Lesson::Nothing),
        Ending::Pushback { is_failure: true } => (Some(Failure), Lesson::Nothing),
        Ending::Refused(ShortCircuited) => (Some(ShortCircuited), Lesson::Nothing),
        Ending::Refused(RateLimited) => (Some(RateLimited), Lesson::Nothing),
        Ending::Refused(kind) => (Some(kind), Lesson::Full),
        Ending::RefusedFurtherIn => (Some(Failure), Lesson::Nothing),

        // The dependency may have been told the deadline, as by `time_left`. If it fails just then,
        // it probably gave up because we asked it to.
        Ending::Failure if timing.is_at_deadline() => (Some(Failure), unanswered()),
        Ending::ReportedTimeout if timing.explains_reported_timeout() => {
            (Some(Timeout), unanswered())
        }
        Ending::Failure | Ending::ReportedTimeout => (Some(Failure), Lesson::Failure),
        Ending::DependencyTimedOut if timing.is_at_deadline() => (Some(Timeout), unanswered()),
        Ending::DependencyTimedOut => (Some(Timeout), Lesson::Timeout),

        Ending::TimedOut | Ending::CallersDeadline => (Some(Timeout), unanswered()),
        Ending::CallerLeft => match unanswered() {
            Lesson::Full | Lesson::CutShort if !timing.is_at_deadline() => (None, Lesson::Nothing),
            lesson => (None, lesson),
        },
    };
    Verdict { kind, lesson }
}

/// What it means that the dependency gave no answer, whoever ended the wait.
fn lesson_of_no_answer(timing: Timing, history: &impl Recall) -> Lesson {
    // A breaker inside a timeout starts its clock a moment after it.
    let is_whole = |timeout: Nanos| timing.had >= timeout - timeout / 100;
    if timing.late > STALL {
        Lesson::CutShort
    } else if timing.is_queued {
        Lesson::Full
    } else if timing.timeout.is_some_and(is_whole) {
        Lesson::Timeout
    } else if history
        .recall()
        .is_some_and(|history| timing.is_overdue(history))
    {
        match timing.is_long() {
            true => Lesson::Overdue,
            false => Lesson::OverdueEarly,
        }
    } else {
        Lesson::CutShort
    }
}

/// How long a call must wait to be overdue, if the slowest success took `success`.
pub(crate) fn overdue_beside(success: Nanos) -> Nanos {
    (success + success).max(SOONEST_OVERDUE)
}

/// How close to the end of `span` counts as being at its deadline: a tenth, at most 10 ms.
pub(crate) fn margin(span: Nanos) -> Nanos {
    (span / 10).clamp(Nanos::ZERO, MAX_MARGIN)
}

impl Timing {
    fn half_the_timeout(self) -> Nanos {
        let timeout = self.timeout.or(self.callers_timeout);
        timeout.map_or(LONG_WAIT, |timeout| timeout / 2)
    }

    fn is_long(self) -> bool {
        self.had >= LONG_WAIT.min(self.half_the_timeout())
    }

    fn is_overdue(self, history: History) -> bool {
        let slowest = history.slowest_success;
        slowest.is_some_and(|slowest| self.had >= overdue_beside(slowest))
            || (!history.window_has_success && self.is_long())
    }

    fn is_at_deadline(self) -> bool {
        self.left
            .is_some_and(|left| left <= margin(self.had + left))
    }

    /// True if the peer probably timed out because of the deadline that we sent: that had nearly
    /// passed, or was so short that the peer refused it at once.
    fn explains_reported_timeout(self) -> bool {
        self.left.is_some_and(|left| {
            let sent = self.had + left;
            left <= MAX_PEER_MARGIN.min(sent / 2) || sent < self.half_the_timeout()
        })
    }
}
