//! What the room knows of a call.

use super::lines::LineId;
use crate::{
    context::{Deadline, Priority, Sharing},
    support::{Id, Nanos, Timestamp},
};

/// A lesser rank is served first: calls that cannot wait, and then by priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(pub(super) u8);

impl Rank {
    pub(super) const FIRST_PATIENT: Self = Self(Priority::ALL.len() as u8);
    pub(super) const COUNT: usize = 2 * Priority::ALL.len();

    fn new(priority: Priority, is_patient: bool) -> Self {
        let first = if is_patient { Self::FIRST_PATIENT.0 } else { 0 };
        Self(first + Priority::Critical as u8 - priority as u8)
    }
}

/// What a rate limit needs to know of a call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) tenant: u64,
    pub(crate) is_patient: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    pub(crate) priority: Priority,
    /// A hash of the tenant's name. Calls that name none share zero.
    pub(crate) tenant: u64,
    /// The key of a keyed layer, in a pool that its keys share.
    pub(crate) key: Option<Id>,
    /// Zero unless the call is patient.
    pub(crate) patience: Nanos,
    /// `FOREVER` if it has no deadline.
    pub(crate) time_left: Nanos,
}

impl Caller {
    /// The call that the running code makes.
    pub(crate) fn current(now: Timestamp) -> Self {
        let Sharing { tenant, patience } = Sharing::current();
        Self {
            priority: Priority::current(),
            tenant,
            key: None,
            patience,
            time_left: Deadline::current().left(now).unwrap_or(Nanos::FOREVER),
        }
    }

    pub(crate) fn is_patient(&self) -> bool {
        self.patience > Nanos::ZERO
    }

    pub(crate) fn claim(&self) -> Claim {
        self.line().claim()
    }

    pub(super) fn line(&self) -> LineId {
        LineId {
            rank: Rank::new(self.priority, self.is_patient()),
            key: self.key.map_or(0, Id::get),
            tenant: self.tenant,
        }
    }
}
