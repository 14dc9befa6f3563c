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
    /// The slowest recent call. Each quicker call lowers it a little.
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
        // A call that ended after its deadline is no guide: either our process stood still, or
        // nobody was waiting for it.
        if check_deadline().is_ok() {
            let mut pace = lock(&self.pace);
            *pace = Some(Pace::with(*pace, took));
        }
    }

    /// Records a call that got no answer, and so needed more time than it `had`. Otherwise a hung
    /// dependency's queue would keep starting calls with too little time left to count as timeouts.
    pub(crate) fn record_unanswered(&self, had: Nanos) {
        let mut pace = lock(&self.pace);
        if pace.is_none_or(|pace| had > pace.mean) {
            *pace = Some(Pace::with(*pace, had));
        }
    }

    /// Refuses a call that has queued for so long that it is unlikely to finish in time. Starting
    /// it would only add load.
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

    /// Refuses a call whose request body is still arriving, if such calls already hold half of
    /// `limit`. The adapter reports the upload and yields once before it starts the call, so a
    /// refused call never reaches the dependency.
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
