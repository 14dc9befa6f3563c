//! One call's wait for a permit.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::time::{Sleep, sleep_until};

use super::permits::Permits;
use crate::{
    call::check_deadline,
    context::Queued,
    error::Error,
    judge::ErrorKind,
    support::{Nanos, Timestamp},
    waiting_room::{Caller, Stay, Turn},
};

pub(crate) struct Wait {
    waiter: Waiter,
    pub(super) queued: Arc<Queued>,
}

/// A place in the waiting room.
struct Waiter {
    permits: Arc<Permits>,
    /// `None` once it has left.
    stay: Option<Stay>,
    alarm: Option<Pin<Box<Sleep>>>,
    caller: Caller,
    came: Timestamp,
}

impl Wait {
    /// Fails if the call may not wait.
    #[cold]
    pub(super) fn begin(
        permits: &Arc<Permits>,
        max_wait: Nanos,
        now: Timestamp,
    ) -> Result<Box<Self>, Error> {
        let caller = Caller::current(now);
        let stay = (permits.enqueue(now, caller, max_wait)).ok_or_else(|| permits.rejection())?;
        let mut waiter = Waiter {
            permits: permits.clone(),
            stay: Some(stay),
            alarm: None,
            caller,
            came: now,
        };
        waiter.set_alarm(stay, now);
        Ok(Box::new(Self {
            waiter,
            queued: Queued::new(),
        }))
    }

    #[cold]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, Error>> {
        self.queued.report();
        let turn = ready!(self.waiter.poll_turn(cx));
        self.waiter.stay = None;
        let permits = &self.waiter.permits;
        let load = match turn {
            Turn::Go(running) => running,
            Turn::TooLate(late) => Err(Error::refusal(ErrorKind::SemaphoreRejected, late.into()))?,
            Turn::Refused => Err(permits.rejection())?,
        };
        check_deadline().inspect_err(|_| permits.release())?;

        self.queued.end_wait(Timestamp::now());
        Poll::Ready(Ok(load))
    }
}

impl Waiter {
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Turn> {
        let stay = self.stay.expect("polled after completion");
        loop {
            if let Poll::Ready(turn) = self.permits.poll_turn(stay.ticket, cx.waker()) {
                return Poll::Ready(turn);
            }
            let Some(alarm) = &mut self.alarm else {
                return Poll::Pending;
            };
            ready!(alarm.as_mut().poll(cx));
            let now = Timestamp::now();
            (self.permits).give_benefit_of_doubt(stay.ticket, self.caller, self.came);
            if now >= stay.until {
                return Poll::Ready(self.permits.leave_queue(stay.ticket));
            }
            self.set_alarm(stay, now);
        }
    }

    fn set_alarm(&mut self, stay: Stay, now: Timestamp) {
        self.alarm = (stay.next_alarm(now)).map(|at| Box::pin(sleep_until(at.to_instant())));
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(stay) = self.stay
            && let Turn::Go(_) = self.permits.leave_queue(stay.ticket)
        {
            self.permits.release();
        }
    }
}
