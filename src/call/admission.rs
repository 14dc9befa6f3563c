//! The rules that both bulkheads apply to a call that has got its permit or thread.

use std::sync::Mutex;

use crate::{
    context::{Deadline, Transfer},
    error::{Error, Knob, Reason},
    judge::{Ending, ErrorKind},
    support::{Nanos, Places, Timestamp, sync::lock},
};

#[derive(Debug)]
pub(crate) struct Admission {
    /// The kind of this bulkhead's refusals.
    kind: ErrorKind,
    pace: Mutex<Option<Pace>>,
    uploads: Places,
}

/// How long calls take: moving averages, weighted as TCP's for a round trip (RFC 6298).
#[derive(Clone, Copy, Debug)]
struct Pace {
    mean: Nanos,
    deviation: Nanos,
    /// Sinks slowly toward the calls that follow it.
    slowest: Nanos,
}

impl Pace {
    fn with(pace: Option<Self>, took: Nanos) -> Self {
        let Self {
            mean,
            deviation,
            slowest,
        } = pace.unwrap_or(Self {
            mean: took,
            deviation: Nanos::ZERO,
            slowest: took,
        });
        let distance = took.max(mean) - took.min(mean);
        Self {
            mean: mean + (took - mean) / 8,
            deviation: deviation + (distance - deviation) / 4,
            slowest: took.max(slowest + (took - slowest) / 32),
        }
    }

    /// A time that nearly all calls end within.
    fn enough(self) -> Nanos {
        self.slowest
            .min(self.mean + self.deviation + self.deviation)
    }
}

impl Admission {
    pub(crate) fn new(kind: ErrorKind) -> Self {
        Self {
            kind,
            pace: Mutex::default(),
            uploads: Places::default(),
        }
    }

    pub(crate) fn record_success(&self, took: Nanos) {
        // One that outlived its deadline shows a stall, or is of no use to anyone.
        if check_deadline().is_ok() {
            let mut pace = lock(&self.pace);
            *pace = Some(Pace::with(*pace, took));
        }
    }

    /// Such a call would have taken longer than it `had`. Without these, the queue of a hung
    /// dependency would give each call too little time to show that it hangs.
    pub(crate) fn record_unanswered(&self, had: Nanos) {
        let mut pace = lock(&self.pace);
        if pace.is_none_or(|pace| had > pace.mean) {
            *pace = Some(Pace::with(*pace, had));
        }
    }

    /// Refuses a call that has queued for so long that it would only load the dependency.
    pub(crate) fn check_time_left(&self) -> Result<(), Error> {
        check_deadline()?;
        let needed = lock(&self.pace).map(Pace::enough);
        match Deadline::current().left(Timestamp::now()).zip(needed) {
            Some((left, needed)) if left < needed => {
                let (left, needed) = (left.into(), needed.into());
                Err(Error::refusal(self.kind, Reason::TooLate { left, needed }))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a call whose request is still arriving, if such calls hold half of `limit` already.
    /// An adapter reports such a call, and lets one poll pass, before it begins it.
    #[cold]
    pub(crate) fn check_upload(
        &self,
        transfer: &Transfer,
        limit: usize,
        knob: Knob,
    ) -> Result<(), Error> {
        let limit = limit.div_ceil(2);
        if transfer.seat_upload(|| self.uploads.take(limit)) {
            return Ok(());
        }
        let what = "long uploads hold half of the bulkhead";
        Err(Error::refusal(
            self.kind,
            Reason::Full { limit, what, knob },
        ))
    }
}

/// Fails if the running call's time is up, so that work that has waited does not start.
pub(crate) fn check_deadline() -> Result<(), Error> {
    match Deadline::current().left(Timestamp::now()) {
        Some(left) if left <= Nanos::ZERO => {
            let reason = Reason::CallersDeadline {
                had: <_>::default(),
            };
            Err(Error::of(Ending::CallersDeadline, reason).sent(false))
        }
        _ => Ok(()),
    }
}
