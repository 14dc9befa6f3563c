//! What a call runs under while a fallback stands by.

use super::Limits;
use crate::{
    context::Deadline,
    metrics::expect_fallback,
    support::{Id, Nanos, Timestamp},
};

/// An async fallback keeps back one part in this many of its caller's time.
const RESERVE_DIVISOR: i64 = 4;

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
    pub(crate) fn enter(&mut self, limits: &Limits, is_async: bool) -> impl Sized + use<> {
        let deadline = is_async.then(Deadline::current).filter(|it| it.is_set());
        let earlier = deadline.map(|deadline| {
            let reserve = *self.reserve.get_or_insert_with(|| {
                let share = (deadline.at - Timestamp::now()) / RESERVE_DIVISOR;
                let needed = if limits.is_enabled() {
                    limits.timeout()
                } else {
                    Nanos::ZERO
                };
                share.clamp(Nanos::ZERO, needed)
            });
            deadline.by(deadline.at - reserve).set()
        });
        (earlier, self.command.map(expect_fallback))
    }
}
