//! The order of service: by rank, then tenants in turn, then by arrival.
//!
//! Only a tenant that has a call waiting takes any memory.

use std::collections::{BTreeMap, BTreeSet};

use super::caller::{Claim, Rank};

/// The calls of one tenant that have one rank and one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LineId {
    pub(super) rank: Rank,
    pub(super) key: u64,
    pub(super) tenant: u64,
}

impl LineId {
    fn first_of(rank: Rank) -> Self {
        let (key, tenant) = (0, 0);
        Self { rank, key, tenant }
    }

    pub(super) fn claim(self) -> Claim {
        let (tenant, is_patient) = (self.tenant, self.rank >= Rank::FIRST_PATIENT);
        Claim { tenant, is_patient }
    }

    fn ticket(self, number: u64) -> Ticket {
        Ticket { line: self, number }
    }
}

/// A waiter's place. No two waiters of a room ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub(super) line: LineId,
    number: u64,
}

impl Ticket {
    pub(crate) fn claim(self) -> Claim {
        self.line.claim()
    }
}

#[derive(Debug)]
pub(super) struct Lines<T> {
    waiters: BTreeMap<Ticket, T>,
    lengths: BTreeMap<LineId, usize>,
    by_length: BTreeSet<(Rank, usize, LineId)>,
    by_rank: [usize; Rank::COUNT],
    /// The turn goes round each rank's lines in the order of their ids.
    last_served: [Option<LineId>; Rank::COUNT],
    arrivals: u64,
}

impl<T> Default for Lines<T> {
    fn default() -> Self {
        Self {
            waiters: BTreeMap::new(),
            lengths: BTreeMap::new(),
            by_length: BTreeSet::new(),
            by_rank: [0; Rank::COUNT],
            last_served: [None; Rank::COUNT],
            arrivals: 0,
        }
    }
}

impl<T> Lines<T> {
    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    /// How many wait with one of `ranks`.
    pub(super) fn count(&self, ranks: impl Iterator<Item = Rank>) -> usize {
        ranks.map(|rank| self.by_rank[usize::from(rank.0)]).sum()
    }

    pub(super) fn length_of(&self, line: LineId) -> usize {
        self.lengths.get(&line).copied().unwrap_or(0)
    }

    pub(super) fn get(&self, ticket: Ticket) -> Option<&T> {
        self.waiters.get(&ticket)
    }

    pub(super) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut T> {
        self.waiters.get_mut(&ticket)
    }

    pub(super) fn head_of(&self, line: LineId) -> Option<&T> {
        let mut waiters = self.waiters.range(line.ticket(0)..=line.ticket(u64::MAX));
        waiters.next().map(|(_, waiter)| waiter)
    }

    /// The last waiter of the longest line of `rank`.
    pub(super) fn last_of_longest(&self, rank: Rank) -> Option<Ticket> {
        let next_rank = Rank(rank.0 + 1);
        let end = (next_rank, 0, LineId::first_of(next_rank));
        let &(_, _, line) = self.by_length.range(..end).next_back()?;
        let (&ticket, _) = self.waiters.range(..=line.ticket(u64::MAX)).next_back()?;
        (line.rank == rank).then_some(ticket)
    }

    pub(super) fn push(&mut self, line: LineId, waiter: T) -> Ticket {
        let ticket = line.ticket(self.arrivals);
        self.arrivals += 1;
        self.waiters.insert(ticket, waiter);
        self.resize(line, |length| length + 1);
        ticket
    }

    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<T> {
        let waiter = self.waiters.remove(&ticket)?;
        self.resize(ticket.line, |length| length - 1);
        Some(waiter)
    }

    /// Whose turn it is. If `may_go` rejects a waiter, the rest of its key are passed over too.
    pub(super) fn next(&self, may_go: impl Fn(&T) -> bool) -> Option<Ticket> {
        let first_after = |rank: Rank, line: Option<LineId>| {
            let mut from = match line {
                Some(line) => line.ticket(u64::MAX),
                None => LineId::first_of(rank).ticket(0),
            };
            loop {
                let (&ticket, waiter) = self.waiters.range(from..).next()?;
                if ticket.line.rank != rank {
                    return None;
                } else if may_go(waiter) {
                    return Some(ticket);
                }
                from = ticket;
                (from.line.tenant, from.number) = (u64::MAX, u64::MAX);
            }
        };
        let ranks = (0..).map(Rank).zip(self.by_rank).zip(self.last_served);
        ranks
            .filter(|&((_, waiting), _)| waiting > 0)
            .find_map(|((rank, _), last)| {
                first_after(rank, last).or_else(|| first_after(rank, None))
            })
    }

    /// Passes the turn to the line after that of `ticket`.
    pub(super) fn end_turn(&mut self, ticket: Ticket) {
        self.last_served[usize::from(ticket.line.rank.0)] = Some(ticket.line);
    }

    fn resize(&mut self, line: LineId, change: impl Fn(usize) -> usize) {
        let (before, of_rank) = (self.length_of(line), usize::from(line.rank.0));
        self.by_rank[of_rank] = change(self.by_rank[of_rank]);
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
