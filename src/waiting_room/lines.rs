//! The lines that calls wait in, and a call's place in one.

use super::Claim;
use crate::{context::Priority, support::Id};

/// A lower rank is served first. Calls that are not patient have the first ranks, one for each
/// priority, and patient calls have the rest.
pub(super) type Rank = usize;

pub(super) const FIRST_PATIENT_RANK: Rank = Priority::ALL.len();
pub(super) const RANKS: usize = 2 * Priority::ALL.len();

pub(super) fn rank_of(priority: Priority, is_patient: bool) -> Rank {
    let first = if is_patient { FIRST_PATIENT_RANK } else { 0 };
    first + Priority::Critical as usize - priority as usize
}

/// The calls of one tenant that have one rank and one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LineId {
    pub(super) rank: Rank,
    /// [`Id::RESERVED`] for calls with no key.
    pub(super) key: Id,
    pub(super) tenant: u64,
}

impl LineId {
    pub(super) fn first_of(rank: Rank) -> Self {
        let (key, tenant) = (Id::RESERVED, 0);
        Self { rank, key, tenant }
    }

    pub(super) fn claim(self) -> Claim {
        let (tenant, is_patient) = (self.tenant, self.rank >= FIRST_PATIENT_RANK);
        Claim { tenant, is_patient }
    }

    pub(super) fn ticket(self, number: u64) -> Ticket {
        Ticket { line: self, number }
    }
}

/// A waiter's place. No two waiters of a room ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub(super) line: LineId,
    pub(super) number: u64,
}

impl Ticket {
    pub(crate) fn claim(self) -> Claim {
        self.line.claim()
    }

    pub(crate) fn key(self) -> Option<Id> {
        Some(self.line.key).filter(|&key| key != Id::RESERVED)
    }

    /// Whether the call is sheddable or patient.
    pub(crate) fn gives_way(self) -> bool {
        self.line.rank >= rank_of(Priority::Sheddable, false)
    }
}
