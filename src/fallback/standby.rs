//! What a call runs under while a fallback stands by.

use super::Limits;
use crate::{
    context::Deadline,
    metrics::expect_fallback,
    support::{Id, Nanos, Timestamp},
};

/// The most that is kept back for the caller to use a fallback's answer.
const MAX_CALLERS_RESERVE: Nanos = Nanos::from_millis(50);

pub(crate) struct Standby {
    command: Option<Id>,
    /// Fixed when the call first sees a deadline.
    reserve: Option<Nanos>,
}

impl Standby {
    #[inline]
    pub(crate) fn new(command: Option<Id>) -> Self {
        Self {
            command,
            reserve: None,
        }
    }

    /// Holds until the guard is dropped.
    #[inline]
    pub(crate) fn enter(&mut self, limits: &Limits, needs_time: bool) -> impl Sized + use<> {
        let deadline = Some(Deadline::current()).filter(|it| it.is_set());
        let earlier = deadline.map(|deadline| {
            let reserve = *self
                .reserve
                .get_or_insert_with(|| reserve(deadline.at, limits, needs_time));
            deadline.set_less(reserve)
        });
        (earlier, self.command.map(expect_fallback))
    }
}

/// An answer at the very deadline would time out a caller that has anything left to await.
fn reserve(deadline: Timestamp, limits: &Limits, needs_time: bool) -> Nanos {
    if !limits.is_enabled() {
        return Nanos::ZERO;
    }
    let left = (deadline - Timestamp::now()).max(Nanos::ZERO);
    let for_caller = (left / 10).min(MAX_CALLERS_RESERVE);
    match needs_time {
        true => (left / 4).min(limits.timeout()).max(for_caller),
        false => for_caller,
    }
}
