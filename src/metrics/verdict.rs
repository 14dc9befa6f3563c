//! Judges how a call ended, given the deadlines around it. The breaker and a command's metrics both
//! ask here, so they agree.

use super::Event;
use crate::{
    Error, ErrorKind,
    context::{Deadline, expired_deadline},
    support::Timestamp,
};

impl Event {
    /// For a call that began at `started` and is being dropped before its end.
    pub(crate) fn of_dropped(started: Timestamp) -> Self {
        Self::of_expired(started).unwrap_or(Self::Cancelled)
    }

    /// For a call that began at `started` and gave `error`, or a response.
    #[inline]
    pub(crate) fn of_ended(started: Timestamp, now: Timestamp, error: Option<&Error>) -> Self {
        let deadline = Deadline::current();
        if !deadline.is_set() {
            return error.map_or(Self::Success, Self::of);
        }
        // Blocking code on a pool outlives its timeout, and ends as if nothing had happened.
        Self::of_expired(started).unwrap_or_else(|| match error {
            None => Self::Success,
            Some(error) if may_be_echo(error) && deadline.excuses(started, now) => {
                Self::DeadlineExceeded
            }
            Some(error) => Self::of(error),
        })
    }

    fn of_expired(started: Timestamp) -> Option<Self> {
        let blamed = expired_deadline()?.blames(started);
        Some(if blamed {
            Self::Timeout
        } else {
            Self::DeadlineExceeded
        })
    }
}

/// Whether a deadline that reached further in could have caused `error`. If the call has a
/// timeout of its own, that one has decided.
fn may_be_echo(error: &Error) -> bool {
    match error.kind() {
        _ if error.is_judged() => false,
        ErrorKind::Failure => true,
        ErrorKind::Timeout => error.is_from_inherited_deadline(),
        _ => false,
    }
}
