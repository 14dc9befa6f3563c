//! The calls that wait, and the order of service: by rank, then tenants in turn, then by arrival.
//!
//! Only a tenant that has a call waiting takes any memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::{
    Ticket,
    lines::{FIRST_PATIENT_RANK, LineId, RANKS, Rank},
    rules::{self, Pressure},
};
use crate::{
    error::Reason,
    support::{Nanos, Timestamp},
};

/// When a call began to wait, and how much time it had left then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub(super) at: Timestamp,
    pub(super) time_left: Nanos,
}

impl Arrival {
    /// The reason to refuse the call, if it has waited so long that it is unlikely to finish. A call
    /// whose time is up is left to its timeout, which gives the better error.
    pub(crate) fn too_late(self, now: Timestamp, needed: Nanos) -> Option<Reason> {
        let (waited, time_left) = (now - self.at, self.time_left.finite()?);
        let left = time_left - waited;
        let is_late = waited > rules::longest_wait(time_left, needed) && left > Nanos::ZERO;
        let (left, needed) = (left.into(), needed.into());
        is_late.then_some(Reason::TooLate { left, needed })
    }
}

/// The waiters of one semaphore, pool or rate limit. Each operation takes logarithmic time.
#[derive(Debug)]
pub(crate) struct Room<W> {
    waiters: BTreeMap<Ticket, (Arrival, W)>,
    lengths: BTreeMap<LineId, usize>,
    by_length: BTreeSet<(Rank, usize, LineId)>,
    by_rank: [usize; RANKS],
    /// The turn goes round each rank's lines in the order of their ids.
    last_served: [Option<LineId>; RANKS],
    arrivals: u64,
    /// How much each line has been refusing. A line has no entry until it refuses for its length.
    pub(super) pressures: BTreeMap<LineId, Pressure>,
}

impl<W> Default for Room<W> {
    fn default() -> Self {
        Self {
            waiters: BTreeMap::new(),
            lengths: BTreeMap::new(),
            by_length: BTreeSet::new(),
            by_rank: [0; RANKS],
            last_served: [None; RANKS],
            arrivals: 0,
            pressures: BTreeMap::new(),
        }
    }
}

impl<W> Room<W> {
    pub(crate) fn len(&self) -> usize {
        self.waiters.len()
    }

    /// How many of the waiters are patient.
    pub(crate) fn patient(&self) -> usize {
        self.count(FIRST_PATIENT_RANK..RANKS)
    }

    /// How many waiters have one of `ranks`.
    pub(super) fn count(&self, ranks: Range<Rank>) -> usize {
        self.by_rank[ranks].iter().sum()
    }

    pub(super) fn length_of(&self, line: LineId) -> usize {
        self.lengths.get(&line).copied().unwrap_or(0)
    }

    pub(crate) fn waiter(&mut self, ticket: Ticket) -> Option<&mut W> {
        self.waiters.get_mut(&ticket).map(|(_, waiter)| waiter)
    }

    pub(super) fn head_of(&self, line: LineId) -> Option<Arrival> {
        let mut waiters = self.waiters.range(line.ticket(0)..=line.ticket(u64::MAX));
        waiters.next().map(|(_, &(arrival, _))| arrival)
    }

    /// The last waiter of the longest line of `rank`.
    pub(super) fn last_of_longest(&self, rank: Rank) -> Option<Ticket> {
        let end = (rank + 1, 0, LineId::first_of(rank + 1));
        let &(_, _, line) = self.by_length.range(..end).next_back()?;
        let (&ticket, _) = self.waiters.range(..=line.ticket(u64::MAX)).next_back()?;
        (line.rank == rank).then_some(ticket)
    }

    /// The waiter whose turn it is. If `may_go` rejects a waiter, all others with the same key are
    /// passed over too.
    pub(crate) fn next(&self, may_go: impl Fn(Ticket) -> bool) -> Option<(Ticket, Arrival)> {
        let first_from = |rank: Rank, mut from: Ticket| loop {
            let (&ticket, &(arrival, _)) = self.waiters.range(from..).next()?;
            if ticket.line.rank != rank {
                return None;
            } else if may_go(ticket) {
                return Some((ticket, arrival));
            }
            from = ticket;
            (from.line.tenant, from.number) = (u64::MAX, u64::MAX);
        };
        let mut ranks = (0..RANKS).filter(|&rank| self.by_rank[rank] > 0);
        ranks.find_map(|rank| {
            self.last_served[rank]
                .and_then(|line| first_from(rank, line.ticket(u64::MAX)))
                .or_else(|| first_from(rank, LineId::first_of(rank).ticket(0)))
        })
    }

    pub(super) fn push(&mut self, line: LineId, arrival: Arrival, waiter: W) -> Ticket {
        let ticket = line.ticket(self.arrivals);
        self.arrivals += 1;
        self.waiters.insert(ticket, (arrival, waiter));
        self.resize(line, |length| length + 1);
        ticket
    }

    /// Takes out a waiter that gets what it waited for. The turn passes to the next line.
    pub(crate) fn serve(&mut self, ticket: Ticket) -> Option<W> {
        self.last_served[ticket.line.rank] = Some(ticket.line);
        self.leave(ticket)
    }

    pub(crate) fn leave(&mut self, ticket: Ticket) -> Option<W> {
        let (_, waiter) = self.waiters.remove(&ticket)?;
        self.resize(ticket.line, |length| length - 1);
        Some(waiter)
    }

    fn resize(&mut self, line: LineId, change: impl Fn(usize) -> usize) {
        let before = self.length_of(line);
        self.by_rank[line.rank] = change(self.by_rank[line.rank]);
        self.by_length.remove(&(line.rank, before, line));
        match change(before) {
            0 => drop(self.lengths.remove(&line)),
            length => {
                self.lengths.insert(line, length);
                self.by_length.insert((line.rank, length, line));
            }
        }
    }
}
