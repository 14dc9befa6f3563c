//! How long work may go on once nobody waits for it.

use super::{CURRENT, Deadline, set_for_now};
use crate::support::{Nanos, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reprieve {
    pub(crate) outlives_timeout: bool,
    pub(crate) outlives_caller: bool,
    /// How long the work may go on after the timeout, or after its caller left.
    pub(crate) limit: Nanos,
}

impl Reprieve {
    /// When the work must stop, if it had `deadline` and its caller stopped waiting at `given_up`.
    pub(crate) fn ends_at(self, given_up: Timestamp, deadline: Timestamp) -> Timestamp {
        let is_spared = match given_up >= deadline {
            true => self.outlives_timeout,
            false => self.outlives_caller,
        };
        match (is_spared, self.outlives_timeout) {
            (false, _) => given_up,
            (true, false) => deadline.min(given_up + self.limit),
            (true, true) => given_up + self.limit,
        }
    }

    /// Applies to the running code until the result is dropped. The deadline is hidden from work
    /// that outlives its timeout, or the calls that it makes would time out there.
    pub(crate) fn enter(self) -> impl Sized {
        let deadline = Deadline::current();
        let at = match self.outlives_timeout {
            true => Timestamp::NEVER,
            false => deadline.at,
        };
        (
            set_for_now(|current| &current.reprieve, Some((self, deadline.at))),
            Deadline { at, ..deadline }.set(),
        )
    }

    /// Whether the running code may go on, though its call was given up at `given_up`.
    pub(super) fn is_in_force(given_up: Timestamp) -> bool {
        let entered = CURRENT.with(|current| current.reprieve.get());
        entered.is_some_and(|(it, deadline)| Timestamp::now() < it.ends_at(given_up, deadline))
    }
}
