//! What the layers write on an error as it passes them, for those further out.

use std::{any::Any, sync::Arc};

use super::{Error, ErrorInner, Reason, kind_of};
use crate::{
    judge::{Ending, Lesson, Recall, Timing, Verdict, judge},
    support::{Id, Timestamp},
};

impl Error {
    pub(super) fn edit(mut self, change: impl FnOnce(&mut ErrorInner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub(crate) fn reason(&self) -> &Reason {
        &self.0.reason
    }

    pub(crate) fn ending(&self) -> Ending {
        self.0.ending
    }

    /// How a call ends that had this error from a call nested in it.
    pub(crate) fn ending_further_out(&self) -> Ending {
        match self.0.ending {
            Ending::BadRequest | Ending::UploadFailed => Ending::BadRequest,
            Ending::Refused(_) | Ending::RefusedFurtherIn => Ending::RefusedFurtherIn,
            ending @ (Ending::CallersDeadline | Ending::Pushback { .. }) => ending,
            _ => Ending::Failure,
        }
    }

    /// What this error is to the command `name`, if another command or breaker raised it.
    pub(crate) fn within(self, name: &Arc<str>) -> Self {
        let is_foreign = |origin| !Arc::ptr_eq(origin, name);
        if self.0.counted.is_none() && !self.0.command.as_ref().is_some_and(is_foreign) {
            return self;
        }
        if self.ending_further_out() == Ending::BadRequest {
            return self.edit(|inner| (inner.counted, inner.receipt) = (None, None));
        }
        Self::failure(self)
    }

    /// For a layer that knows better what the error means.
    pub(crate) fn with_ending(self, ending: Ending) -> Self {
        self.edit(|inner| (inner.ending, inner.kind) = (ending, kind_of(ending)))
    }

    /// Advises a longer timeout if calls succeed close to it. In a hang, a longer one would only do harm.
    pub(crate) fn with_timeout_advice(self, history: impl Recall) -> Self {
        let Reason::TimedOut {
            after,
            knob,
            advice: None,
        } = self.0.reason
        else {
            return self;
        };
        let recent = history.recall().filter(|it| it.window_has_success);
        let slowest = recent.and_then(|it| it.slowest_success);
        if slowest.is_none_or(|slowest| slowest + slowest < after.into()) {
            return self;
        }
        let advice = Some("other calls succeed close to that, so raise it to allow longer");
        self.edit(|inner| {
            inner.reason = Reason::TimedOut {
                after,
                knob,
                advice,
            }
        })
    }

    pub(crate) fn with_timing(self, timing: Timing) -> Self {
        self.edit(|inner| inner.timing = Some(timing))
    }

    /// Asks the judge. `timing` is the asker's, and serves unless a timeout has written its own.
    pub(crate) fn judge(&self, timing: Timing, history: impl Recall) -> Verdict {
        match self.0.lesson {
            // It has been through a breaker, so it is a nested call's.
            Some(_) => judge(self.ending_further_out(), timing, history),
            None => judge(self.0.ending, self.0.timing.unwrap_or(timing), history),
        }
    }

    /// Writes what the breaker `name` has learned, and names it unless a layer further in has.
    pub(crate) fn blamed_on(self, name: &Arc<str>, lesson: Lesson) -> Self {
        self.edit(|inner| {
            inner.lesson = Some(lesson);
            inner.command.get_or_insert_with(|| name.clone());
        })
    }

    /// The verdict of the breaker that the call went through.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        Some(Verdict {
            kind: Some(self.0.kind),
            lesson: self.0.lesson?,
        })
    }

    /// Names the command, unless a layer further in has.
    pub(crate) fn named(self, name: &Arc<str>) -> Self {
        match self.0.command {
            Some(_) => self,
            None => self.edit(|inner| inner.command = Some(name.clone())),
        }
    }

    /// Notes that the command `name` has counted this error, and names it unless one further in is.
    pub(crate) fn counted(self, name: &Arc<str>, command: Id, now: Timestamp) -> Self {
        self.edit(|inner| {
            inner.counted = Some((command, now));
            inner.command.get_or_insert_with(|| name.clone());
        })
    }

    pub(crate) fn is_counted_by(&self, command: Id) -> bool {
        self.0.counted.is_some_and(|(by, _)| by == command)
    }

    pub(crate) fn counted_at(&self) -> Option<Timestamp> {
        self.0.counted.map(|(_, at)| at)
    }

    pub(crate) fn with_receipt(self, receipt: Arc<dyn Any + Send + Sync>) -> Self {
        self.edit(|inner| inner.receipt = Some(receipt))
    }

    pub(crate) fn receipt<T: 'static>(&self) -> Option<&T> {
        self.0.receipt.as_ref()?.downcast_ref()
    }

    pub(crate) fn with_fallback_error(self, error: Error) -> Self {
        self.edit(|inner| inner.fallback = Some(error))
    }

    pub(crate) fn sent(self, was_sent: bool) -> Self {
        self.edit(|inner| inner.was_sent = was_sent)
    }

    pub(crate) fn was_sent(&self) -> bool {
        self.0.was_sent
    }

    /// Whether a caller would take it to mean that the call was never made.
    pub(crate) fn reads_as_refusal(&self) -> bool {
        !self.was_sent() || matches!(self.ending(), Ending::Refused(_) | Ending::RefusedFurtherIn)
    }

    pub(crate) fn is_single_use(&self) -> bool {
        self.0.single_use
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_stalled_upload(&self) -> bool {
        matches!(self.0.reason, Reason::StalledUpload { .. })
    }

    pub(crate) fn single_use(self) -> Self {
        self.edit(|inner| inner.single_use = true)
    }

    #[cfg(feature = "tonic")]
    pub(crate) fn with_source(self, source: impl Into<tower::BoxError>) -> Self {
        self.edit(|inner| inner.source = Some(source.into().into()))
    }
}
