//! What the inner layers of a call tell the outer ones.
//!
//! A report travels only outward. So another call that a filter or a fallback makes meanwhile never
//! sees it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use super::{CURRENT, Reprieve, Transfer, with_handles};
use crate::support::{Nanos, OnDrop, Timestamp};

/// A call's wait and its bodies' progress. Empty for a call that neither queues nor streams.
#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    pub(crate) queued: Option<Arc<Queued>>,
    pub(crate) transfer: Option<Arc<Transfer>>,
}

impl Report {
    pub(crate) const EMPTY: Self = Self {
        queued: None,
        transfer: None,
    };

    /// Forgets what earlier calls have reported. A layer that reads reports does this before it
    /// polls the layer inside it.
    #[inline]
    pub(crate) fn clear() {
        if Self::is_waiting() {
            Self::discard();
        }
    }

    /// Keeps the report's destructors out of the inlined [`clear`](Self::clear).
    #[cold]
    fn discard() {
        Self::take();
    }

    /// Whether an inner layer has left a report on this thread.
    #[inline]
    pub(crate) fn is_waiting() -> bool {
        CURRENT.with(|current| current.has_report.get())
    }

    /// Takes what has been reported, so that nothing further out sees it.
    #[cold]
    pub(crate) fn take() -> Self {
        CURRENT.with(|current| current.has_report.set(false));
        with_handles(|handles| (handles.report.take(), handles.unfinished.take()).0)
    }

    /// Adds what has been reported since [`clear`](Self::clear).
    #[inline]
    pub(crate) fn listen(&mut self) {
        if Self::is_waiting() {
            self.add_waiting();
        }
    }

    #[cold]
    fn add_waiting(&mut self) {
        self.add(with_handles(|handles| handles.report.borrow().clone()));
    }

    fn add(&mut self, newer: Self) {
        self.queued = newer.queued.or(self.queued.take());
        self.transfer = newer.transfer.or(self.transfer.take());
    }

    /// Leaves this report for the outer layers. Call it after polling the inner ones, which may
    /// clear it.
    #[cold]
    pub(crate) fn send(self) {
        let mut all = Self::take();
        all.add(self);
        with_handles(|handles| handles.report.replace(all));
        CURRENT.with(|current| current.has_report.set(true));
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queued.is_none() && self.transfer.is_none()
    }

    #[inline]
    pub(crate) fn transfer(&self) -> Option<&Arc<Transfer>> {
        let relayed = || self.queued.as_ref()?.transfer.get();
        self.transfer.as_ref().or_else(relayed)
    }

    /// The transfer of the response's body, if that is a stream which outlasts the call.
    #[inline]
    pub(crate) fn stream(&self) -> Option<&Arc<Transfer>> {
        self.transfer().filter(|transfer| transfer.is_streaming())
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.queued.as_ref().is_some_and(|it| it.is_waiting())
    }

    /// The time since `started`, less the waits in a queue and for the caller's upload.
    #[inline]
    pub(crate) fn dependencys_time(&self, started: Timestamp, now: Timestamp) -> Nanos {
        if self.is_empty() {
            now - started
        } else {
            self.time_without_waits(started, now)
        }
    }

    #[cold]
    fn time_without_waits(&self, started: Timestamp, now: Timestamp) -> Nanos {
        let queued = self
            .queued
            .as_ref()
            .map(|queued| queued.waited(started, now));
        let uploading = self.transfer().map(|transfer| transfer.excused(now));
        (now - started - queued.unwrap_or_default() - uploading.unwrap_or_default())
            .max(Nanos::ZERO)
    }
}

/// A call that waits for a permit, or has gone to a pool.
#[derive(Debug)]
pub(crate) struct Queued {
    since: Timestamp,
    /// When the wait ended, or `NEVER` while the call waits.
    until: AtomicI64,
    /// The transfer that was reported on the pool's thread, for the layers on the caller's task.
    pub(crate) transfer: OnceLock<Arc<Transfer>>,
    cancelled_at: OnceLock<Timestamp>,
}

impl Queued {
    pub(crate) fn new() -> Arc<Self> {
        Self::since(Timestamp::now())
    }

    pub(crate) fn since(since: Timestamp) -> Arc<Self> {
        Arc::new(Self {
            since,
            until: AtomicI64::new(Timestamp::NEVER.0),
            transfer: OnceLock::new(),
            cancelled_at: OnceLock::new(),
        })
    }

    pub(crate) fn report(self: &Arc<Self>) {
        Report {
            queued: Some(self.clone()),
            transfer: None,
        }
        .send();
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.until.load(Relaxed) == Timestamp::NEVER.0
    }

    pub(crate) fn end_wait(&self, now: Timestamp) {
        self.until.store(now.0, Relaxed);
    }

    /// A patient call starts anew when it is sent, so only the wait after `started` counts.
    fn waited(&self, started: Timestamp, now: Timestamp) -> Nanos {
        (now.min(Timestamp(self.until.load(Relaxed))) - self.since.max(started)).max(Nanos::ZERO)
    }

    pub(crate) fn cancel(&self) {
        self.cancelled_at.get_or_init(Timestamp::now);
    }

    /// Makes this the call that [`is_cancelled`] asks about, until the result is dropped.
    pub(crate) fn run_on_this_thread(self: &Arc<Self>) -> impl Sized + use<> {
        let set = |job| drop(with_handles(|handles| handles.job.replace(job)));
        set(Some(self.clone()));
        OnDrop(move || set(None))
    }
}

/// Whether the call on this pool thread has timed out or lost its caller.
///
/// A thread cannot be interrupted, so long blocking code should ask between steps and return
/// early. It stays `false` while the call is [left to finish](crate::CommandSettings::interrupt_on_timeout),
/// and outside a [`ThreadPool`](crate::ThreadPool).
pub fn is_cancelled() -> bool {
    with_handles(|handles| {
        let job = handles.job.borrow();
        let cancelled_at = job.as_ref().and_then(|job| job.cancelled_at.get());
        cancelled_at.is_some_and(|&at| !Reprieve::is_in_force(at))
    })
}
