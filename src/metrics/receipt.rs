//! A receipt is attached to an error that a command has counted.
//!
//! It lets a fallback or a retry policy add its own events to the same call.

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
    /// Marks `error` as counted by `recorder`.
    pub(crate) fn attach(
        error: Error,
        recorder: Arc<Recorder>,
        log: Option<LogEntry>,
        has_fallback: bool,
    ) -> Error {
        let is_bad_request = error.kind() == ErrorKind::BadRequest;
        let error = error.named(&recorder.name);
        let receipt = Self {
            if_thrown: if is_bad_request {
                Event::ExceptionThrown
            } else {
                Event::FallbackMissing
            },
            // If there is a fallback, it counts its own result.
            is_open: AtomicBool::new(is_bad_request || !has_fallback),
            recorder,
            log,
        };
        // A retry may still succeed, so then the policy closes the receipt, or else its drop does.
        if !receipt.recorder.may_retry.load(Relaxed) {
            receipt.close(true);
        }
        error.with_receipt(Arc::new(receipt))
    }

    pub(crate) fn of<'a>(error: &'a Error, recorder: &Recorder) -> Option<&'a Self> {
        let receipt = error.receipt::<Self>();
        receipt.filter(|receipt| receipt.recorder.id == recorder.id)
    }

    /// Whether any command has counted `error`, or one that it wraps.
    #[cfg(feature = "http")]
    pub(crate) fn is_on(error: &Error) -> bool {
        std::iter::successors(Some(error), |error| error.find_source())
            .any(|error| error.receipt::<Self>().is_some())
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
