//! One call's permit, and what the semaphore learns when it comes back.

use std::sync::Arc;

use super::{Permits, adaptive::Ending as Sample};
use crate::{
    context::{Deadline, Report},
    error::Error,
    judge::{Ending, ErrorKind, Lesson, Timing, judge},
    support::{Flag, Nanos, Spare, Timestamp, give_back, lease},
};

thread_local!(static SPARE: Spare<Permits> = const { Spare::new(None) });

/// The right to run, until it is returned or dropped.
pub(super) struct Permit {
    permits: Option<Arc<Permits>>,
    /// `NEVER` unless the call's time matters: to an adaptive limit, or to calls that queue.
    started: Timestamp,
    /// The nearest timeout, which a drop cannot see.
    timeout: Nanos,
    is_upload: Flag,
}

impl Permit {
    pub(super) const NONE: Self = Self {
        permits: None,
        started: Timestamp::NEVER,
        timeout: Nanos::FOREVER,
        is_upload: Flag::new(false),
    };

    /// Holds a permit that has been taken from `permits`.
    #[inline]
    pub(super) fn new(permits: &Arc<Permits>, may_queue: bool) -> Self {
        let (started, timeout) = if may_queue || permits.limit.maximum().is_some() {
            (Timestamp::now(), Deadline::current().timeout)
        } else {
            (Timestamp::NEVER, Nanos::FOREVER)
        };
        let permits = Some(lease(permits, &SPARE));
        Self {
            permits,
            started,
            timeout,
            is_upload: Flag::new(false),
        }
    }

    /// Follows a poll that has left a report.
    #[cold]
    pub(super) fn check_upload(&mut self) -> Result<(), Error> {
        let mut report = Report::EMPTY;
        report.listen();
        let upload = report
            .transfer()
            .filter(|it| !self.is_upload.get() && it.is_uploading());
        let Some((upload, permits)) = upload.zip(self.permits.as_ref()) else {
            return Ok(());
        };
        // An upload takes as long as its caller does, which says nothing of the backend's load.
        (self.is_upload, self.started) = (Flag::new(true), Timestamp::NEVER);
        permits
            .admission
            .check_upload(upload, permits.limit(), permits.knob())
    }

    pub(super) fn unused(mut self) {
        self.started = Timestamp::NEVER;
    }

    /// Returns the permit of a call that gave `error`, or a response.
    #[inline]
    pub(super) fn finish(&mut self, error: Option<&Error>) {
        if self.started != Timestamp::NEVER {
            self.learn(error.map_or(Ending::Success, Error::ending), error);
        }
        self.release();
    }

    /// Comes before the release, which then hands a higher limit to those who wait.
    #[cold]
    fn learn(&mut self, ending: Ending, error: Option<&Error>) {
        let Some(permits) = &self.permits else { return };
        let timing = Timing {
            had: Timestamp::now() - self.started,
            timeout: self.timeout.finite(),
            ..Timing::UNKNOWN
        };
        let verdict =
            error.map_or_else(|| judge(ending, timing, None), |it| it.judge(timing, None));
        let sample = match (verdict.lesson, verdict.kind) {
            (_, Some(ErrorKind::BadRequest)) => return,
            (Lesson::Success, _) => {
                permits.admission.record_success(timing.had);
                Sample::Success
            }
            (Lesson::CutShort, _) | (Lesson::Nothing, None) => Sample::CutShort,
            _ => Sample::Failure,
        };
        if ending == Ending::CallerLeft || verdict.kind == Some(ErrorKind::Timeout) {
            permits
                .admission
                .record_unanswered(timing.had.min(self.timeout));
        }
        if permits.limit.maximum().is_some() {
            permits.limit.record(self.started, sample, permits.in_use());
        }
    }

    #[cold]
    fn abandon(&mut self) {
        if self.started != Timestamp::NEVER {
            self.learn(Ending::CallerLeft, None);
        }
        self.release();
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
