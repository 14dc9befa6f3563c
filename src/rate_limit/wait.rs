//! One call's wait for a rate limit.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use super::Limiter;
use crate::{
    context::Queued,
    error::Error,
    support::Timestamp,
    waiting_room::{Claim, Stay, WaitTimer},
};

pub(super) struct RateWait {
    pub(super) stay: Stay,
    timer: WaitTimer,
    queued: Arc<Queued>,
}

impl RateWait {
    pub(super) fn new(stay: Stay) -> Box<Self> {
        Box::new(Self {
            stay,
            timer: WaitTimer::default(),
            queued: Queued::new(),
        })
    }

    pub(super) fn poll(
        &mut self,
        limiter: &Limiter,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Claim, Error>> {
        self.queued.report();
        loop {
            let (admission, ask_at) = limiter.poll_turn(self.stay, cx.waker());
            if let Poll::Ready(admission) = admission {
                admission?;
                self.queued.end_wait(Timestamp::now());
                return Poll::Ready(Ok(self.stay.ticket.claim()));
            }
            self.timer.set(ask_at);
            ready!(self.timer.poll(cx));
        }
    }
}
