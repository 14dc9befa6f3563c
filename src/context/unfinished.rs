//! Lets the layers around work that outlives its caller leave their permits with it.

use std::sync::{Arc, Mutex};

use super::{CURRENT, HANDLES, Report};
use crate::support::sync::lock;

/// What goes on being held until some work has ended. It is freed with the last clone.
#[derive(Clone, Default)]
pub(crate) struct Unfinished(Arc<Mutex<Vec<Box<dyn Send>>>>);

impl Unfinished {
    /// Tells the layers further out that the call which they are dropping goes on. Like any
    /// [`Report`], it lasts until that is cleared.
    pub(crate) fn report(self) {
        let _earlier = HANDLES.with(|handles| handles.unfinished.replace(Some(self)));
        CURRENT.with(|current| current.has_report.set(true));
    }

    /// The work of the call that has just been dropped or has failed, if it goes on.
    pub(crate) fn reported() -> Option<Self> {
        Report::is_waiting().then(|| HANDLES.with(|handles| handles.unfinished.borrow().clone()))?
    }

    /// Drops `guard` when the work has ended.
    pub(crate) fn hold(&self, guard: impl Send + 'static) {
        lock(&self.0).push(Box::new(guard));
    }
}

/// A field after a call. Its drop keeps the layers further out from leaving anything with that
/// call's work, which is not theirs.
pub(crate) struct EndOfReport;

impl Drop for EndOfReport {
    #[inline]
    fn drop(&mut self) {
        Report::clear();
    }
}
