//! Lets work that outlives its caller keep the permits of the layers around it.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{CURRENT, Report, with_handles};
use crate::support::sync::lock;

/// The permits and other guards to hold until some work has ended. They are dropped with the last
/// clone.
#[derive(Clone, Default)]
pub(crate) struct Unfinished(Arc<Mutex<Obligations>>);

#[derive(Default)]
struct Obligations {
    guards: Vec<Box<dyn Send>>,
    /// The counters to raise if the work is dropped at its time limit.
    cut_counts: Vec<Arc<AtomicU64>>,
    on_success: Vec<Box<dyn FnOnce() + Send>>,
}

impl Unfinished {
    /// Tells the layers further out that the call which they are dropping goes on. Like any
    /// [`Report`], it lasts until that is cleared.
    pub(crate) fn report(self) {
        let _earlier = with_handles(|handles| handles.unfinished.replace(Some(self)));
        CURRENT.with(|current| current.has_report.set(true));
    }

    /// The work of the call that has just been dropped or has failed, if it goes on.
    pub(crate) fn reported() -> Option<Self> {
        Report::is_waiting().then(|| with_handles(|handles| handles.unfinished.borrow().clone()))?
    }

    /// Takes back any [`report`](Self::report), so that the layers further out do not see it.
    pub(crate) fn forget() {
        let _work = with_handles(|handles| handles.unfinished.take());
    }

    /// Drops `guard` when the work has ended.
    pub(crate) fn hold(&self, guard: impl Send + 'static) {
        lock(&self.0).guards.push(Box::new(guard));
    }

    /// Runs `tell` if the work succeeds, before its guards are dropped.
    pub(crate) fn on_success(&self, tell: impl FnOnce() + Send + 'static) {
        lock(&self.0).on_success.push(Box::new(tell));
    }

    pub(crate) fn record_success(&self) {
        let listeners = std::mem::take(&mut lock(&self.0).on_success);
        listeners.into_iter().for_each(|tell| tell());
    }

    /// Adds one to `count` if the work is dropped before its end.
    pub(crate) fn count_cut_in(&self, count: &Arc<AtomicU64>) {
        lock(&self.0).cut_counts.push(count.clone());
    }

    pub(crate) fn record_cut(&self) {
        for count in lock(&self.0).cut_counts.drain(..) {
            count.fetch_add(1, Relaxed);
        }
    }

    /// Keeps this work's guards and counters until the `other` work has ended.
    pub(crate) fn hand_to(self, other: &Self) {
        let cut_counts = std::mem::take(&mut lock(&self.0).cut_counts);
        lock(&other.0).cut_counts.extend(cut_counts);
        other.hold(self);
    }
}

/// Clears the report when it is dropped. Put it in a field after a call, so that outer layers,
/// whose permits have nothing to do with that call's work, do not hand them over to it.
#[cfg(feature = "http")]
pub(crate) struct EndOfReport;

#[cfg(feature = "http")]
impl Drop for EndOfReport {
    #[inline]
    fn drop(&mut self) {
        Report::clear();
    }
}
