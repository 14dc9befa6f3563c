//! What a protocol adapter knows about a call that the layers inside it cannot see.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicI64, Ordering},
};

use tokio::task::futures::TaskLocalFuture;

use crate::support::Timestamp;

tokio::task_local!(static CURRENT: Option<Arc<Transfer>>);

/// The state of one call's bodies. An adapter enters it at its top, and `None` at its bottom, so
/// that only the stack between them sees it.
#[derive(Debug)]
pub(crate) struct Transfer {
    untimed: bool,
    /// When the caller's request body last kept the call waiting; `NEVER` while it does.
    waited_until: AtomicI64,
    advice: OnceLock<&'static str>,
}

#[cfg_attr(
    not(feature = "http"),
    allow(dead_code, reason = "only adapters write to it")
)]
impl Transfer {
    /// An `untimed` call is one that no timeout in the stack may end.
    pub(crate) fn new(untimed: bool) -> Arc<Self> {
        Arc::new(Self {
            untimed,
            waited_until: AtomicI64::new(Timestamp::LONG_AGO.0),
            advice: OnceLock::new(),
        })
    }

    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Clone::clone).ok()?
    }

    pub(crate) fn enter<R>(transfer: Option<Arc<Self>>, work: impl FnOnce() -> R) -> R {
        CURRENT.sync_scope(transfer, work)
    }

    pub(crate) fn around<F: Future>(
        transfer: Option<Arc<Self>>,
        future: F,
    ) -> TaskLocalFuture<Option<Arc<Self>>, F> {
        CURRENT.scope(transfer, future)
    }

    /// The request body returned `Pending`.
    pub(crate) fn wait_for_caller(&self) {
        self.waited_until
            .store(Timestamp::NEVER.0, Ordering::Relaxed);
    }

    /// The request body yielded or was dropped.
    pub(crate) fn stop_waiting(&self) {
        if self.is_waiting_for_caller() {
            self.waited_until
                .store(Timestamp::now().0, Ordering::Relaxed);
        }
    }

    pub(crate) fn is_waiting_for_caller(&self) -> bool {
        self.waited_until.load(Ordering::Relaxed) == Timestamp::NEVER.0
    }

    /// Adds words to the message of a timeout from now on.
    pub(crate) fn advise(&self, advice: &'static str) {
        self.advice.get_or_init(|| advice);
    }

    pub(crate) fn advice(&self) -> Option<&'static str> {
        self.advice.get().copied()
    }

    pub(crate) fn is_untimed(&self) -> bool {
        self.untimed
    }

    /// Since when the dependency alone has held up a call that began at `started`.
    pub(crate) fn dependencys_turn(&self, started: Timestamp) -> Timestamp {
        started.max(Timestamp(self.waited_until.load(Ordering::Relaxed)))
    }
}
