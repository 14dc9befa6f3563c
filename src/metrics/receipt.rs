//! What a command has yet to write about a call whose error it has counted.
//!
//! It travels with the error, so that a fallback or a retry policy can add its events to that call.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{Event, LogEntry, Recorder};
use crate::{error::Error, judge::ErrorKind, support::Timestamp};

pub(crate) struct Receipt {
    recorder: Arc<Recorder>,
    pub(super) log: Option<LogEntry>,
    /// What to count if the error reaches the caller.
    if_thrown: Event,
    /// True until `if_thrown` has been counted, or is known not to apply.
    is_open: AtomicBool,
}

impl Receipt {
    /// Marks `error` as counted by `recorder` just `now`.
    pub(crate) fn attach(
        error: Error,
        recorder: &Arc<Recorder>,
        now: Timestamp,
        log: Option<LogEntry>,
        has_fallback: bool,
    ) -> Error {
        let error = error.counted(&recorder.name, recorder.id, now);
        let (if_thrown, mut is_open) = match error.kind() {
            ErrorKind::BadRequest => (Event::ExceptionThrown, true),
            // If there is a fallback, it counts its own result.
            _ => (Event::FallbackMissing, !has_fallback),
        };
        // A retry may still succeed, so then the policy closes the receipt, or else its drop does.
        if is_open && !recorder.may_retry.load(Relaxed) {
            recorder.record(now, if_thrown, log.as_ref());
            is_open = false;
        }
        if !is_open && log.is_none() {
            return error;
        }
        error.with_receipt(Arc::new(Self {
            recorder: recorder.clone(),
            log,
            if_thrown,
            is_open: AtomicBool::new(is_open),
        }))
    }

    pub(crate) fn of<'a>(error: &'a Error, recorder: &Recorder) -> Option<&'a Self> {
        let receipt = error.receipt::<Self>();
        receipt.filter(|receipt| receipt.recorder.id == recorder.id)
    }

    /// Whether any command has counted `error`, or one that it wraps.
    #[cfg(feature = "http")]
    pub(crate) fn is_on(error: &Error) -> bool {
        std::iter::successors(Some(error), |error| error.find_source())
            .any(|error| error.counted_at().is_some())
    }

    pub(crate) fn close(&self, is_thrown: bool) {
        if self.is_open.swap(false, Relaxed) && is_thrown {
            self.recorder
                .record(Timestamp::now(), self.if_thrown, self.log.as_ref());
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.close(true);
    }
}
