//! Why a call is being dropped: its time ran out, or its caller left.

use std::{
    cell::Cell,
    sync::{Arc, OnceLock},
};

use super::{Deadline, with_value};
use crate::support::Nanos;

thread_local!(static EXPIRED: Cell<Option<Deadline>> = const { Cell::new(None) });

tokio::task_local!(static POOLED_CALL: Arc<Cancellation>);

/// Runs `work`, which drops a call, so that the layers in it can see which deadline passed.
pub(crate) fn with_expired_deadline<R>(deadline: Option<Deadline>, work: impl FnOnce() -> R) -> R {
    with_value(&EXPIRED, deadline, work)
}

/// For the rest of that drop, measures the time that calls had against `timeout`.
pub(crate) fn judge_expiry_by(timeout: Nanos) {
    EXPIRED.set(EXPIRED.get().map(|expired| Deadline { timeout, ..expired }));
}

/// The deadline that is ending the running call, on this thread or on its caller's.
pub(crate) fn expired_deadline() -> Option<Deadline> {
    EXPIRED
        .get()
        .or_else(|| POOLED_CALL.try_with(|call| *call.0.get()?).ok()?)
}

/// Carries the end of a call from its caller to the pool thread that runs it.
#[derive(Debug, Default)]
pub(crate) struct Cancellation(OnceLock<Option<Deadline>>);

impl Cancellation {
    /// Called as the caller's future is dropped.
    pub(crate) fn cancel(&self) {
        self.0.get_or_init(expired_deadline);
    }

    pub(crate) fn enter<R>(self: Arc<Self>, work: impl FnOnce() -> R) -> R {
        POOLED_CALL.sync_scope(self, work)
    }
}

/// Whether the call on this pool thread has timed out or lost its caller.
///
/// A thread cannot be interrupted, so long blocking code should ask between steps and return
/// early. Outside a [`ThreadPool`](crate::ThreadPool) it is always `false`.
pub fn is_cancelled() -> bool {
    POOLED_CALL
        .try_with(|call| call.0.get().is_some())
        .unwrap_or(false)
}
