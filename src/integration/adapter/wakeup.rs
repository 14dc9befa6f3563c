//! A timer whose moment may change at each poll.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::time::{Sleep, sleep_until};

use crate::{
    judge::{MAX_GRACE, STALL},
    support::Timestamp,
};

#[derive(Default)]
pub(super) struct Wakeup {
    /// Made at the first poll, which most calls never get to. So it takes no room in them.
    sleep: Option<Pin<Box<Sleep>>>,
    set_for: Option<Timestamp>,
    has_had_grace: bool,
}

impl Wakeup {
    /// Ready once it is `at`.
    pub(super) fn poll_until(&mut self, at: Timestamp, cx: &mut Context<'_>) -> Poll<()> {
        if self.set_for.replace(at) != Some(at) {
            self.has_had_grace = false;
            self.sleep_until(at);
        }
        (self.sleep.as_mut()).map_or(Poll::Pending, |it| it.as_mut().poll(cx))
    }

    /// Ready once a pause has lasted until `at`. If our own process stood still, the peer's bytes
    /// may be in a socket that nothing has read yet, so it then waits a little longer.
    pub(super) fn poll_pause(&mut self, at: Timestamp, cx: &mut Context<'_>) -> Poll<()> {
        ready!(self.poll_until(at, cx));
        let now = Timestamp::now();
        if now - at <= STALL || std::mem::replace(&mut self.has_had_grace, true) {
            return Poll::Ready(());
        }
        self.sleep_until(now + (now - at).min(MAX_GRACE));
        self.poll_until(at, cx)
    }

    fn sleep_until(&mut self, at: Timestamp) {
        match &mut self.sleep {
            _ if at == Timestamp::NEVER => self.sleep = None,
            Some(sleep) => sleep.set(sleep_until(at.to_instant())),
            None => self.sleep = Some(Box::pin(sleep_until(at.to_instant()))),
        }
    }
}
