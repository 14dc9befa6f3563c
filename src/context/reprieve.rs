//! How long work may go on once nobody waits for it.

use super::{CURRENT, Deadline, set_for_now};
use crate::support::{Nanos, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reprieve {
    pub(crate) outlives_timeout: bool,
    pub(crate) outlives_caller: bool,
    /// Runs from the timeout, or from when the caller left.
    pub(crate) limit: Nanos,
}

impl Reprieve {
    /// When work must stop that had `deadline`, and was given up at `given_up`.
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

    /// Covers the running code until the guard is dropped. Work that outlives its timeout is not
    /// told of the deadline, or the calls that it makes would end there.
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
