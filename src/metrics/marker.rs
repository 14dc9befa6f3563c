//! Which of a command's layers a call has already entered.
//!
//! A user can stack a command's layers in any order. This lets them agree that the outermost one
//! counts the call, and tells it whether a fallback stands by.

use std::cell::Cell;

use super::{set_for_now, with_value};
use crate::support::Id;

thread_local!(static CURRENT: Cell<Marker> = const { Cell::new(Marker::NONE) });

/// A set of a command's layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Parts(u64);

impl Parts {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const FALLBACK: Self = Self(0b0001);
    pub(crate) const BREAKER: Self = Self(0b0010);
    pub(crate) const TIMEOUT: Self = Self(0b0100);
    pub(crate) const BULKHEAD: Self = Self(0b1000);
    /// Every layer that counts calls.
    pub(crate) const GUARDS: Self = Self(0b1110);

    #[inline]
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// A command's id above the [`Parts`] entered: one word, as each poll copies it twice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Marker(u64);

const PART_BITS: u32 = 4;

impl Marker {
    pub(crate) const NONE: Self = Self(Id::RESERVED.get());

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.get()
    }

    /// What the call that is about to enter `parts` of `command` has entered before.
    #[inline]
    pub(crate) fn before(command: Id, parts: Parts) -> Self {
        let current = Self::current();
        // To meet a layer twice, the command must have called itself: that is a new call.
        if current.0 >> PART_BITS == command.get() && !current.has_entered(parts) {
            current
        } else {
            Self(command.get() << PART_BITS)
        }
    }

    /// Whether one of `command`'s layers further out will count how the running call ends.
    pub(crate) fn is_counted_outside(command: Id) -> bool {
        Self::before(command, Parts::NONE).has_entered(Parts::GUARDS)
    }

    #[inline]
    pub(crate) fn has_entered(self, parts: Parts) -> bool {
        Parts(self.0).overlaps(parts)
    }

    #[inline]
    pub(crate) fn and(self, parts: Parts) -> Self {
        Self(self.0 | parts.0)
    }

    /// Holds until the guard is dropped.
    #[inline(always)]
    pub(crate) fn set(self) -> impl Sized {
        set_for_now(&CURRENT, self)
    }

    #[inline(always)]
    pub(crate) fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        with_value(&CURRENT, self, work)
    }
}
