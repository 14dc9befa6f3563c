//! Wakes a waiting call at a time of its own, such as when it is to give up.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use tokio::time::{Sleep, sleep_until};

use crate::support::Timestamp;

/// It is pending for ever until it is set.
#[derive(Default)]
pub(crate) struct WaitTimer(Option<Pin<Box<Sleep>>>);

impl WaitTimer {
    /// `NEVER` turns the timer off.
    pub(crate) fn set(&mut self, at: Timestamp) {
        let at = (at != Timestamp::NEVER).then(|| at.to_instant());
        if self.0.as_ref().map(|sleep| sleep.deadline()) != at {
            self.0 = at.map(|at| Box::pin(sleep_until(at)));
        }
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        (self.0.as_mut()).map_or(Poll::Pending, |sleep| sleep.as_mut().poll(cx))
    }
}
