//! The guard that is only a timeout.

use std::task::{Context, Poll};

use super::{Alarm, Call, End, Guard, check_time_to_start};
use crate::{
    error::{Error, Knob},
    support::Nanos,
};

pub(crate) struct TimeLimit {
    pub(crate) timeout: Nanos,
    pub(crate) knob: &'static Knob,
    /// Whether a call that has no time left is refused. Otherwise it may still answer at once.
    pub(crate) needs_time_to_start: bool,
}

impl Guard for TimeLimit {
    type Held = ();
    type Timer = Alarm;

    #[inline]
    fn timeout(&self) -> Option<(Nanos, &'static Knob)> {
        Some((self.timeout, self.knob))
    }

    #[inline]
    fn poll_admit(&self, (): &mut (), call: &mut Call, _: &mut Context) -> Poll<Result<(), Error>> {
        if self.needs_time_to_start {
            check_time_to_start(call, self.knob)?;
        }
        Poll::Ready(Ok(()))
    }

    fn settle(&self, (): &mut (), _: &mut Call, _: &mut End) {}
}
