//! Who may wait, and who goes next.

use std::collections::BTreeMap;

use super::{
    Caller, Ticket,
    caller::Rank,
    lines::{LineId, Lines},
    rules::{self, Pressure},
};
use crate::{
    error::Reason,
    support::{Nanos, Timestamp},
};

/// The resolution of tokio's timers.
const TICK: Nanos = Nanos::from_millis(1);
/// The most patient calls that wait in one room.
const MAX_PATIENT: usize = 1_000_000;
/// The most lines whose refusals are remembered. One that is forgotten only grows long once more.
const MAX_PRESSED_LINES: usize = 1024;

/// What a room offers to calls that are not patient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    /// The user has chosen it, so it takes any call that it has a place for.
    Fixed { max_wait: Nanos },
    /// It keeps waits short. With no evidence that the dependency is full or hung, it refuses
    /// nobody, and a call that has waited briefly gets the benefit of the doubt.
    Measured { has_evidence: bool },
}

/// What the room's owner knows as a call arrives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) queue: Queue,
    /// How many calls the queue holds, which may be none.
    pub(crate) places: usize,
    /// How many more may wait, if they have this call's [precedence](super::Precedence).
    pub(crate) extra_places: usize,
    /// A time that nearly all calls end within.
    pub(crate) needed: Nanos,
}

/// A call's wait. The room has no timers, so the call keeps to these times itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stay {
    pub(crate) ticket: Ticket,
    /// When it is to leave, refused.
    pub(crate) until: Timestamp,
    /// How often it is to ask for the benefit of the doubt.
    asks_every: Nanos,
}

impl Stay {
    /// When the call has something to do next, if it has.
    pub(crate) fn next_alarm(self, now: Timestamp) -> Option<Timestamp> {
        let ask = self.asks_every.finite().map(|every| now + every.max(TICK));
        let until = Some(self.until).filter(|&until| until != Timestamp::NEVER);
        ask.into_iter().chain(until).min()
    }
}

#[derive(Debug)]
pub(crate) struct Entered<W> {
    pub(crate) stay: Stay,
    /// The waiter whose place it took, which is to be refused.
    pub(crate) displaced: Option<(Ticket, W)>,
}

/// A call's turn came with too little of its time left. Starting it would only add load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TooLate {
    left: Nanos,
    needed: Nanos,
}

impl From<TooLate> for Reason {
    fn from(TooLate { left, needed }: TooLate) -> Self {
        let (left, needed) = (left.into(), needed.into());
        Self::TooLate { left, needed }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    at: Timestamp,
    time_left: Nanos,
}

impl Arrival {
    /// Whether the call has waited so long that it is unlikely to finish. One whose time is up is
    /// left to its timeout, which gives the better error.
    pub(crate) fn too_late(self, now: Timestamp, needed: Nanos) -> Option<TooLate> {
        let (waited, time_left) = (now - self.at, self.time_left.finite()?);
        let left = time_left - waited;
        let is_late = waited > rules::longest_wait(time_left, needed) && left > Nanos::ZERO;
        is_late.then_some(TooLate { left, needed })
    }
}

/// Each operation takes logarithmic time.
#[derive(Debug)]
pub(crate) struct Room<W> {
    lines: Lines<(Arrival, W)>,
    /// Of the lines that have refused a call for their age.
    pressures: BTreeMap<LineId, Pressure>,
}

impl<W> Default for Room<W> {
    fn default() -> Self {
        Self {
            lines: Lines::default(),
            pressures: BTreeMap::new(),
        }
    }
}

impl<W> Room<W> {
    pub(crate) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(crate) fn patient(&self) -> usize {
        let ranks = Rank::FIRST_PATIENT.0..Rank::COUNT as u8;
        self.lines.count(ranks.map(Rank))
    }

    /// Gives `waiter` back if it may not wait.
    pub(crate) fn enter(
        &mut self,
        now: Timestamp,
        caller: Caller,
        terms: Terms,
        waiter: W,
    ) -> Result<Entered<W>, W> {
        let (line, time_left) = (caller.line(), caller.time_left);
        let mut asks_every = Nanos::FOREVER;
        let (mut places, mut extra_places) = (terms.places, terms.extra_places);
        let mut longest = match terms.queue {
            _ if caller.is_patient() => {
                (places, extra_places) = (MAX_PATIENT, 0);
                caller.patience
            }
            Queue::Fixed { max_wait } => max_wait,
            Queue::Measured { has_evidence } => {
                let allowed = rules::time_allowed(time_left, terms.needed);
                if self.is_too_long(now, line, has_evidence, allowed, terms.needed) {
                    return Err(waiter);
                }
                asks_every = rules::short_wait(allowed);
                rules::longest_wait(allowed, terms.needed)
            }
        };
        let Some((is_in_queue, displaced)) = self.find_place(line, places, extra_places) else {
            return Err(waiter);
        };
        if !is_in_queue {
            longest = rules::wait_for_precedence(time_left);
        }
        let displaced = displaced.and_then(|ticket| Some((ticket, self.leave(ticket)?)));
        let arrival = Arrival { at: now, time_left };
        let stay = Stay {
            ticket: self.lines.push(line, (arrival, waiter)),
            until: longest.finite().map_or(Timestamp::NEVER, |it| now + it),
            asks_every,
        };
        Ok(Entered { stay, displaced })
    }

    fn is_too_long(
        &mut self,
        now: Timestamp,
        line: LineId,
        has_evidence: bool,
        time_left: Nanos,
        needed: Nanos,
    ) -> bool {
        let head = self.lines.head_of(line).filter(|_| has_evidence);
        let head_age = head.map_or(Nanos::ZERO, |(arrival, _)| now - arrival.at);
        if let Some(pressure) = self.pressures.get_mut(&line) {
            return pressure.refuses(now, head_age, time_left, needed);
        }
        let mut pressure = Pressure::new(now);
        let refuses = pressure.refuses(now, head_age, time_left, needed);
        if refuses {
            if self.pressures.len() >= MAX_PRESSED_LINES {
                // Ids are hashes, so the next one is as good as a random one.
                let next = self.pressures.range(line..).chain(&self.pressures).next();
                let next = *next.expect("it is full").0;
                self.pressures.remove(&next);
            }
            self.pressures.insert(line, pressure);
        }
        refuses
    }

    /// Whether the place is one of the queue's own, and who must leave to make it.
    ///
    /// Patient calls and the others have places apart.
    fn find_place(
        &self,
        line: LineId,
        places: usize,
        extra_places: usize,
    ) -> Option<(bool, Option<Ticket>)> {
        let (first, end) = match line.rank < Rank::FIRST_PATIENT {
            true => (0, Rank::FIRST_PATIENT.0),
            false => (Rank::FIRST_PATIENT.0, Rank::COUNT as u8),
        };
        let lower_ranks = (line.rank.0 + 1..end).map(Rank);
        let ahead = self.lines.count((first..=line.rank.0).map(Rank));
        if ahead + self.lines.count(lower_ranks.clone()) < places {
            return Some((true, None));
        }
        if ahead < places {
            let lowest = (lower_ranks.rev()).find_map(|rank| self.lines.last_of_longest(rank));
            return Some((true, lowest));
        }
        if extra_places > 0 && ahead < places.saturating_add(extra_places) {
            return Some((false, None));
        }
        let last = self.lines.last_of_longest(line.rank)?;
        let has_more_than_its_share = last.line.tenant != line.tenant
            && self.lines.length_of(last.line) > self.lines.length_of(line) + 1;
        has_more_than_its_share.then_some((places > 0, Some(last)))
    }

    /// Whose turn it is. If `may_go` rejects a waiter, the rest of its key are passed over too.
    pub(crate) fn next(&self, may_go: impl Fn(&W) -> bool) -> Option<(Ticket, Arrival)> {
        let ticket = self.lines.next(|(_, waiter)| may_go(waiter))?;
        Some((ticket, self.lines.get(ticket)?.0))
    }

    /// Takes out a waiter that gets what it waited for. This uses up its tenant's turn.
    pub(crate) fn serve(&mut self, ticket: Ticket) -> Option<W> {
        self.lines.end_turn(ticket);
        self.leave(ticket)
    }

    pub(crate) fn leave(&mut self, ticket: Ticket) -> Option<W> {
        Some(self.lines.remove(ticket)?.1)
    }

    pub(crate) fn waiter(&mut self, ticket: Ticket) -> Option<&mut W> {
        Some(&mut self.lines.get_mut(ticket)?.1)
    }
}
