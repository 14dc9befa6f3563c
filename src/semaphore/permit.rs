//! One call's permit, and what the semaphore learns when it comes back.

use std::sync::Arc;

use super::{
    Permits,
    adaptive::{Load, Moment},
};
use crate::{
    context::{Deadline, Priority, Report, Unfinished},
    error::Error,
    judge::{ErrorKind, STALL, Timing},
    support::{Nanos, OnDrop, Spare, Timestamp, give_back, lease},
};

thread_local!(static SPARE: Spare<Permits> = const { Spare::new(None) });

// A permit's notes are one word, which is quicker to move than several small fields. The low half
// is the call's load, and these are the bits of the high half.
const IS_UPLOAD: u64 = 1 << 32;
/// The call's time matters to calls that queue.
const FEEDS_QUEUE: u64 = 1 << 33;
/// The call's time matters to an adaptive limit.
const FEEDS_LIMIT: u64 = 1 << 34;
/// A call that was ready at once has met no queue, and tells an adaptive limit nothing.
const HAS_WAITED: u64 = 1 << 35;

/// The right to run, until it is returned or dropped.
pub(super) struct Permit {
    permits: Option<Arc<Permits>>,
    /// These two are set only if the call's time matters.
    started: Timestamp,
    /// The nearest timeout, which a drop cannot see.
    timeout: Nanos,
    notes: u64,
}

impl Permit {
    pub(super) const NONE: Self = Self {
        permits: None,
        started: Timestamp::NEVER,
        timeout: Nanos::FOREVER,
        notes: 0,
    };

    /// Holds a permit that has been taken from `permits`.
    #[inline]
    pub(super) fn new(
        permits: &Arc<Permits>,
        load: Load,
        priority: Priority,
        may_queue: bool,
        now: impl FnOnce() -> Timestamp,
    ) -> Self {
        let note = |is_so: bool, note: u64| if is_so { note } else { 0 };
        let notes = u64::from(load.0)
            | note(may_queue, FEEDS_QUEUE)
            | note(permits.limit.maximum().is_some(), FEEDS_LIMIT);
        permits.precedence.note(priority);
        let (started, timeout) = match notes & (FEEDS_QUEUE | FEEDS_LIMIT) {
            0 => (Timestamp::NEVER, Nanos::FOREVER),
            _ => (now(), Deadline::current().timeout),
        };
        Self {
            permits: Some(lease(permits, &SPARE)),
            started,
            timeout,
            notes,
        }
    }

    #[inline]
    fn has(&self, notes: u64) -> bool {
        self.notes & notes == notes
    }

    #[inline]
    pub(super) fn record_waiting(&mut self) {
        self.notes |= HAS_WAITED;
    }

    /// Follows a poll that has left a report.
    #[cold]
    pub(super) fn check_upload(&mut self) -> Result<(), Error> {
        let mut report = Report::EMPTY;
        report.listen();
        let upload = report
            .transfer()
            .filter(|it| !self.has(IS_UPLOAD) && it.is_uploading());
        let Some((upload, permits)) = upload.zip(self.permits.as_ref()) else {
            return Ok(());
        };
        // An upload takes as long as its caller does, which says nothing of the backend's load.
        self.notes = (self.notes | IS_UPLOAD) & !(FEEDS_QUEUE | FEEDS_LIMIT);
        permits
            .admission
            .check_upload(upload, permits.limit(), permits.knob())
    }

    /// Returns the permit of a call that gave `error`, or a response.
    #[inline]
    pub(super) fn finish(&mut self, error: Option<&Error>) {
        if let Some(error) = error {
            return self.fail(error);
        }
        // Before the release, which then hands a higher limit to those who wait.
        if self.is_timed() {
            self.record_success();
        }
        self.release();
    }

    #[inline]
    fn is_timed(&self) -> bool {
        self.has(FEEDS_QUEUE) || self.has(FEEDS_LIMIT | HAS_WAITED)
    }

    fn record_success(&self) {
        let Some(permits) = &self.permits else { return };
        let now = Timestamp::now();
        let (took, load) = (now - self.started, Load(self.notes as u32));
        if self.has(FEEDS_QUEUE) {
            permits.admission.record_success(took);
        }
        if self.feeds_limit(took) && permits.limit.record_success(now, took, load) {
            permits.limit.end_round(self.moment(permits, now));
        }
    }

    #[cold]
    fn fail(&mut self, error: &Error) {
        let timing = || Timing {
            had: Timestamp::now() - self.started,
            timeout: self.timeout.finite(),
            ..Timing::UNKNOWN
        };
        if self.is_timed() && error.judge(timing(), None).kind == Some(ErrorKind::Timeout) {
            self.record_unanswered();
        }
        self.release_after_work();
    }

    fn record_unanswered(&self) {
        let Some(permits) = &self.permits else { return };
        let now = Timestamp::now();
        let had = now - self.started;
        if self.has(FEEDS_QUEUE) {
            permits.admission.record_unanswered(had.min(self.timeout));
        }
        if self.feeds_limit(had) {
            permits
                .limit
                .record_unanswered(self.moment(permits, now), had);
        }
    }

    /// A call that has outlived its timeout shows a stall of our own process, and no queue.
    fn feeds_limit(&self, had: Nanos) -> bool {
        self.has(FEEDS_LIMIT | HAS_WAITED) && had <= self.timeout + STALL
    }

    fn moment(&self, permits: &Permits, now: Timestamp) -> Moment {
        Moment {
            now,
            running: permits.in_use(),
            timeout: self.timeout,
        }
    }

    #[cold]
    fn abandon(&mut self) {
        if self.is_timed() {
            self.record_unanswered();
        }
        self.release_after_work();
    }

    /// Work that goes on without its caller keeps the permit.
    fn release_after_work(&mut self) {
        match Unfinished::reported() {
            Some(work) if self.permits.is_some() => {
                let mut kept = std::mem::replace(self, Self::NONE);
                work.hold(OnDrop(move || kept.release()));
            }
            _ => self.release(),
        }
    }

    #[inline]
    fn release(&mut self) {
        if let Some(permits) = self.permits.take() {
            permits.release();
            give_back(permits, &SPARE);
        }
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if self.permits.is_some() {
            self.abandon();
        }
    }
}
