//! The rules that both bulkheads apply to a call that has got its permit or thread.

use std::sync::{Arc, atomic::AtomicU64};

use crate::{
    context::{Deadline, Sharing, Transfer},
    error::{Error, Knob, Reason},
    judge::{Ending, ErrorKind},
    support::{Nanos, Places, Timestamp},
    waiting_room::Pace,
};

#[derive(Debug)]
pub(crate) struct Admission {
    /// The kind of this bulkhead's refusals.
    kind: ErrorKind,
    pub(crate) pace: Pace,
    uploads: Places,
    /// How many of its calls were left to finish, and then dropped at their time limit.
    pub(crate) cut: Arc<AtomicU64>,
}

impl Admission {
    pub(crate) fn new(kind: ErrorKind) -> Self {
        Self {
            kind,
            pace: Pace::default(),
            uploads: Places::default(),
            cut: Arc::default(),
        }
    }

    pub(crate) fn record_success(&self, took: Nanos) {
        // A call that ended after its deadline is no guide: either our process stood still, or
        // nobody was waiting for it.
        if check_deadline().is_ok() {
            self.pace.record_success(took);
        }
    }

    pub(crate) fn record_unanswered(&self, had: Nanos) {
        self.pace.record_unanswered(had);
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
        // A patient call has waited for its place, and is no stranger who sends slowly on purpose.
        if Sharing::current().is_patient() || transfer.seat_upload(|| self.uploads.take(limit)) {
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
