//! One call's wait for a permit.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use super::permits::Permits;
use crate::{
    call::check_deadline,
    context::Queued,
    error::Error,
    judge::ErrorKind,
    support::{Nanos, Timestamp},
    waiting_room::{Caller, Stay, Turn, WaitTimer},
};

/// A place in the waiting room, which is given up when this is dropped.
pub(crate) struct Wait {
    permits: Arc<Permits>,
    /// `None` once the call has left the room.
    stay: Option<Stay>,
    timer: WaitTimer,
    caller: Caller,
    came: Timestamp,
    queued: Arc<Queued>,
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
        let mut wait = Box::new(Self {
            permits: permits.clone(),
            stay: Some(stay),
            timer: WaitTimer::default(),
            caller,
            came: now,
            queued: Queued::new(),
        });
        wait.timer.set(stay.next_alarm(now));
        Ok(wait)
    }

    /// Gives how many permits are out, once the call has one.
    #[cold]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, Error>> {
        self.queued.report();
        let turn = ready!(self.poll_turn(cx));
        self.stay = None;
        let permits = &self.permits;
        let load = match turn {
            Turn::Go(running) => running,
            Turn::TooLate(late) => Err(Error::refusal(ErrorKind::SemaphoreRejected, late))?,
            Turn::Refused => Err(permits.rejection())?,
        };
        check_deadline().inspect_err(|_| permits.release())?;

        self.queued.end_wait(Timestamp::now());
        Poll::Ready(Ok(load))
    }

    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Turn> {
        let stay = self.stay.expect("polled after completion");
        loop {
            if let Poll::Ready(turn) = self.permits.poll_turn(stay.ticket, cx.waker()) {
                return Poll::Ready(turn);
            }
            ready!(self.timer.poll(cx));
            let now = Timestamp::now();
            (self.permits).give_benefit_of_doubt(stay.ticket, self.caller, self.came);
            if now >= stay.until {
                return Poll::Ready(self.permits.leave_queue(stay.ticket));
            }
            self.timer.set(stay.next_alarm(now));
        }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(stay) = self.stay
            && let Turn::Go(_) = self.permits.leave_queue(stay.ticket)
        {
            self.permits.release();
        }
    }
}
