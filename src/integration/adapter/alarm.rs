//! A timer whose moment may change at each poll.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep_until};

use crate::{
    judge::STALL,
    support::{Nanos, Timestamp},
};

/// The most time that a peer is given back after our own process has stood still.
const MAX_GRACE: Nanos = Nanos::from_millis(1000);

pin_project! {
    #[derive(Default)]
    pub(super) struct Alarm {
        // Made at the first poll, which a call that does not wait never gets to.
        #[pin]
        sleep: Option<Sleep>,
        set_for: Option<Timestamp>,
        has_had_grace: bool,
    }
}

impl Alarm {
    /// Ready once it is `at`.
    pub(super) fn poll_until(
        self: Pin<&mut Self>,
        at: Timestamp,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut this = self.project();
        if this.set_for.replace(at) != Some(at) {
            *this.has_had_grace = false;
            this.sleep
                .set((at != Timestamp::NEVER).then(|| sleep_until(at.to_instant())));
        }
        this.sleep
            .as_pin_mut()
            .map_or(Poll::Pending, |it| it.poll(cx))
    }

    /// Ready once a pause has lasted until `at`. If our own process stood still, the peer's bytes
    /// may be in a socket that nothing has read yet, so it then waits a little longer.
    pub(super) fn poll_pause(
        mut self: Pin<&mut Self>,
        at: Timestamp,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        ready!(self.as_mut().poll_until(at, cx));
        let (now, mut this) = (Timestamp::now(), self.as_mut().project());
        if now - at <= STALL || std::mem::replace(this.has_had_grace, true) {
            return Poll::Ready(());
        }
        let grace = (now - at).min(MAX_GRACE);
        this.sleep
            .set(Some(sleep_until((now + grace).to_instant())));
        self.poll_until(at, cx)
    }
}
