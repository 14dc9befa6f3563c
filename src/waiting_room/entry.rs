//! Whether a call may wait, for how long, and whose place it takes.

use super::{
    Arrival, Caller, Room, Ticket,
    lines::{FIRST_PATIENT_RANK, LineId, RANKS},
    rules::{self, Pressure},
};
use crate::support::{Nanos, Timestamp};

/// tokio's timers cannot wait for less.
const TIMER_RESOLUTION: Nanos = Nanos::from_millis(1);
/// The most patient calls that wait in one room.
const MAX_PATIENT: usize = 1_000_000;
/// The most lines whose refusals are remembered. A forgotten line only grows long once more.
const MAX_PRESSED_LINES: usize = 1024;

/// What a room offers to calls that are not patient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    /// The user chose the queue's size, so the room takes any call that it has a place for.
    Fixed { max_wait: Nanos },
    /// The room keeps waits short. With no evidence that the dependency is full or hung, it refuses
    /// nobody, and a call that has waited briefly may ask to be sent beyond the limit.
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
    /// When the call is refused, if it still waits.
    pub(crate) until: Timestamp,
    /// How often the call asks to be sent beyond the limit.
    asks_every: Nanos,
}

impl Stay {
    /// When the call must next wake by itself, or `NEVER`.
    pub(crate) fn next_alarm(self, now: Timestamp) -> Timestamp {
        after(now, self.asks_every.max(TIMER_RESOLUTION)).min(self.until)
    }
}

fn after(now: Timestamp, wait: Nanos) -> Timestamp {
    wait.finite().map_or(Timestamp::NEVER, |wait| now + wait)
}

#[derive(Debug)]
pub(crate) struct Entered<W> {
    pub(crate) stay: Stay,
    /// The waiter whose place the call took, which is to be refused.
    pub(crate) displaced: Option<(Ticket, W)>,
}

impl<W> Room<W> {
    /// Adds `waiter` to the room, or gives it back if it may not wait.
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
            ticket: self.push(line, arrival, waiter),
            until: after(now, longest),
            asks_every,
        };
        Ok(Entered { stay, displaced })
    }

    /// Whether `line` refuses a new call because its first call has waited too long.
    fn is_too_long(
        &mut self,
        now: Timestamp,
        line: LineId,
        has_evidence: bool,
        time_left: Nanos,
        needed: Nanos,
    ) -> bool {
        let head = self.head_of(line).filter(|_| has_evidence);
        let head_age = head.map_or(Nanos::ZERO, |arrival| now - arrival.at);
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

    /// Finds a place for a call. Gives whether that is one of the `places`, and not of the
    /// `extra_places`, and the waiter who must leave to make it.
    ///
    /// Patient calls are counted apart from the others.
    fn find_place(
        &self,
        line: LineId,
        places: usize,
        extra_places: usize,
    ) -> Option<(bool, Option<Ticket>)> {
        let peers = match line.claim().is_patient {
            true => FIRST_PATIENT_RANK..RANKS,
            false => 0..FIRST_PATIENT_RANK,
        };
        let lower_ranks = line.rank + 1..peers.end;
        let ahead = self.count(peers.start..lower_ranks.start);
        if self.count(peers) < places {
            return Some((true, None));
        }
        if ahead < places {
            let lowest = lower_ranks
                .rev()
                .find_map(|rank| self.last_of_longest(rank));
            return Some((true, lowest));
        }
        if extra_places > 0 && ahead < places.saturating_add(extra_places) {
            return Some((false, None));
        }
        let last = self.last_of_longest(line.rank)?;
        let has_more_than_its_share =
            last.line.tenant != line.tenant && self.length_of(last.line) > self.length_of(line) + 1;
        has_more_than_its_share.then_some((places > 0, Some(last)))
    }
}
