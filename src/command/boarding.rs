//! A pooled call is sent only when it gets its thread. The call counts toward the rate limit
//! from then, and a patient call's timeout starts then.

use std::{
    mem,
    sync::{Arc, Mutex},
    task::Waker,
};

use super::Command;
use crate::{
    metrics::Parts,
    rate_limit::Pass,
    support::{Nanos, Timestamp, sync::lock},
    thread_pool::StartHook,
};

/// What a call's task shares with the pool's thread, which marks the call as sent.
pub(super) struct Boarding {
    command: Command,
    since: Timestamp,
    /// The timeout that starts on the thread, or `FOREVER`.
    pub(super) timeout: Nanos,
    state: Mutex<BoardingState>,
}

struct BoardingState {
    /// `None` before the call is admitted, and after it has ended.
    pass: Option<Pass>,
    gives_up_at: Timestamp,
    sent_at: Option<Timestamp>,
    caller: Waker,
}

impl Boarding {
    /// Only a patient or a rate-limited call needs to know when it reaches a thread.
    #[cold]
    pub(super) fn if_needed(
        command: &Command,
        parts: Parts,
        is_patient: bool,
    ) -> Option<Arc<Self>> {
        if !is_patient && !command.0.limiter.is_active() {
            return None;
        }
        let timeout = match is_patient && parts.overlaps(Parts::TIMEOUT) {
            true => command.current_timeout(),
            false => Nanos::FOREVER,
        };
        let state = Mutex::new(BoardingState {
            pass: None,
            gives_up_at: Timestamp::NEVER,
            sent_at: None,
            caller: Waker::noop().clone(),
        });
        Some(Arc::new(Self {
            command: command.clone(),
            since: Timestamp::now(),
            timeout,
            state,
        }))
    }

    pub(super) fn give_up_at(&self, at: Timestamp) {
        lock(&self.state).gives_up_at = at;
    }

    pub(super) fn hold(&self, pass: &mut Pass) {
        lock(&self.state).pass = Some(mem::take(pass));
    }

    pub(super) fn take_back(&self) -> Option<Pass> {
        lock(&self.state).pass.take()
    }

    pub(super) fn sent_at(&self) -> Option<Timestamp> {
        lock(&self.state).sent_at
    }
}

impl StartHook for Boarding {
    fn wait(&self) -> (Timestamp, Timestamp) {
        (self.since, lock(&self.state).gives_up_at)
    }

    fn wake_at_start(&self, waker: &Waker) {
        lock(&self.state).caller.clone_from(waker);
    }

    fn start(&self, now: Timestamp) -> Option<Nanos> {
        let mut state = lock(&self.state);
        state.pass.as_mut()?.send(&self.command.0.limiter);
        state.sent_at = Some(now);
        let caller = state.caller.clone();
        drop(state);
        caller.wake();
        Some(self.timeout)
    }
}
