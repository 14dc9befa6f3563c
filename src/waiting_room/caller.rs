//! What the room knows of a call.

use super::lines::{LineId, rank_of};
use crate::{
    context::{Deadline, Priority, Sharing},
    support::{Id, Nanos, Timestamp},
};

/// What a rate limit needs to know of a call.
#[derive(Clone, Copy, Debug, Default)]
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
            rank: rank_of(self.priority, self.is_patient()),
            key: self.key.unwrap_or(Id::RESERVED),
            tenant: self.tenant,
        }
    }
}
