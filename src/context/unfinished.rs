//! Lets work that outlives its caller keep the permits of the layers around it.

use std::sync::{Arc, Mutex};

use super::{CURRENT, HANDLES, Report};
use crate::support::sync::lock;

/// The permits and other guards to hold until some work has ended. They are dropped with the last
/// clone.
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

    /// Keeps the layers further out from hearing of it.
    pub(crate) fn forget() {
        let _work = HANDLES.with(|handles| handles.unfinished.take());
    }

    /// Drops `guard` when the work has ended.
    pub(crate) fn hold(&self, guard: impl Send + 'static) {
        lock(&self.0).push(Box::new(guard));
    }
}

/// Clears the report when it is dropped. Put it in a field after a call, so that outer layers,
/// whose permits have nothing to do with that call's work, do not hand them over to it.
pub(crate) struct EndOfReport;

impl Drop for EndOfReport {
    #[inline]
    fn drop(&mut self) {
        Report::clear();
    }
}
