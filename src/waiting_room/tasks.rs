//! A room whose waiters are futures. How each wait ended is kept until the future is polled.

use std::{
    collections::BTreeMap,
    mem,
    task::{Poll, Waker},
};

use super::{Caller, Room, Stay, Terms, Ticket};
use crate::{
    error::Reason,
    support::{Nanos, Timestamp, opaque_debug},
};

/// How a wait ended.
pub(crate) enum Turn {
    /// The call has what it waited for. A semaphore gives the number of its permits that were then out.
    Go(usize),
    /// The call's turn came with too little of its time left. Starting it would only add load.
    TooLate(Reason),
    /// The call lost its place, or waited for as long as it may.
    Refused,
}

#[derive(Default)]
pub(crate) struct Tasks {
    pub(crate) room: Room<Waker>,
    turns: BTreeMap<Ticket, Turn>,
    to_wake: Vec<Waker>,
}

opaque_debug!(Tasks);

impl Tasks {
    pub(crate) fn enter(&mut self, now: Timestamp, caller: Caller, terms: Terms) -> Option<Stay> {
        let entered = (self.room.enter(now, caller, terms, Waker::noop().clone())).ok()?;
        if let Some((ticket, waker)) = entered.displaced {
            self.tell(ticket, Some(waker), Turn::Refused);
        }
        Some(entered.stay)
    }

    /// Serves waiters for as long as `take` gets something for the next one.
    pub(crate) fn serve_each(
        &mut self,
        now: Timestamp,
        needed: Nanos,
        mut take: impl FnMut(Ticket) -> Option<usize>,
    ) {
        while let Some((ticket, arrival)) = self.room.next(|_| true) {
            let (waker, turn) = match arrival.too_late(now, needed) {
                Some(late) => (self.room.leave(ticket), Turn::TooLate(late)),
                None => match take(ticket) {
                    Some(taken) => (self.room.serve(ticket), Turn::Go(taken)),
                    None => return,
                },
            };
            self.tell(ticket, waker, turn);
        }
    }

    /// Serves one waiter, if it still waits and `take` gets something for it. Wakes nobody.
    pub(crate) fn serve_out_of_turn(
        &mut self,
        ticket: Ticket,
        take: impl FnOnce() -> Option<usize>,
    ) {
        if self.room.waiter(ticket).is_some()
            && let Some(taken) = take()
        {
            self.room.leave(ticket);
            self.tell(ticket, None, Turn::Go(taken));
        }
    }

    /// Wakes a waiter whose turn has not come.
    pub(crate) fn nudge(&mut self, ticket: Ticket) {
        self.to_wake.extend(self.room.waiter(ticket).cloned());
    }

    fn tell(&mut self, ticket: Ticket, waker: Option<Waker>, turn: Turn) {
        self.turns.insert(ticket, turn);
        self.to_wake.extend(waker);
    }

    /// The wakers that are due, for the caller to wake once it has let go of its lock.
    pub(crate) fn take_wakers(&mut self) -> Vec<Waker> {
        mem::take(&mut self.to_wake)
    }

    pub(crate) fn poll(&mut self, ticket: Ticket, waker: &Waker) -> Poll<Turn> {
        match self.room.waiter(ticket) {
            Some(held) => held.clone_from(waker),
            None => return Poll::Ready(self.leave(ticket)),
        }
        Poll::Pending
    }

    /// Ends a wait, whether or not its turn has come.
    pub(crate) fn leave(&mut self, ticket: Ticket) -> Turn {
        self.room.leave(ticket);
        self.turns.remove(&ticket).unwrap_or(Turn::Refused)
    }
}
