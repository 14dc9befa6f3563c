//! Whom a call is for, and how long it will wait.

use super::{CURRENT, set_for_now};
use crate::support::Nanos;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sharing {
    /// A hash of the tenant's name, or zero.
    pub(crate) tenant: u64,
    /// Zero unless the call is patient.
    pub(crate) patience: Nanos,
}

impl Sharing {
    pub(super) const NONE: Self = Self {
        tenant: 0,
        patience: Nanos::ZERO,
    };

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.with(|current| current.sharing.get())
    }

    /// Holds until the guard is dropped.
    #[inline]
    pub(crate) fn set(self) -> impl Sized {
        set_for_now(|current| &current.sharing, self)
    }

    #[inline]
    pub(crate) fn is_patient(self) -> bool {
        self.patience > Nanos::ZERO
    }
}
