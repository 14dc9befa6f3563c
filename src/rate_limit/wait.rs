//! One call's wait for a rate limit.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::time::{Sleep, sleep_until};

use super::Limiter;
use crate::{
    context::Queued,
    error::Error,
    support::Timestamp,
    waiting_room::{Claim, Stay},
};

pub(super) struct RateWait {
    pub(super) stay: Stay,
    alarm: Option<Pin<Box<Sleep>>>,
    queued: Arc<Queued>,
}

impl RateWait {
    pub(super) fn new(stay: Stay) -> Box<Self> {
        let (alarm, queued) = (None, Queued::new());
        Box::new(Self {
            stay,
            alarm,
            queued,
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
            if ask_at == Timestamp::NEVER {
                return Poll::Pending;
            }
            let at = ask_at.to_instant();
            let alarm = (self.alarm).get_or_insert_with(|| Box::pin(sleep_until(at)));
            if alarm.deadline() != at {
                alarm.as_mut().reset(at);
            }
            ready!(alarm.as_mut().poll(cx));
        }
    }
}
