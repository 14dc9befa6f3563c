//! Which of a command's layers a call has already entered.
//!
//! A user can stack a command's layers in any order. This lets them agree that the outermost one
//! counts the call, and tells that one whether a fallback will see its error.

use crate::{context::Mark, support::Id};

/// A set of a command's layers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Parts(u8);

/// A [`Mark`] holds the [`Parts`] entered in so many low bits, and the command's id in the rest.
const PART_BITS: u32 = 4;

impl Parts {
    const NONE: Self = Self(0);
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

    #[inline]
    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The layers of `command` that the running call has entered, as it is about to enter these.
    #[inline]
    pub(crate) fn entered_before(self, command: Id) -> Self {
        let Mark(mark) = Mark::current();
        let entered = Self((mark % (1 << PART_BITS)) as u8);
        // To meet a layer twice, the command must have called itself: that is a new call.
        match mark >> PART_BITS == command.get() && !entered.overlaps(self) {
            true => entered,
            false => Self::NONE,
        }
    }

    /// The mark for the code inside these layers of `command`.
    #[inline]
    pub(crate) fn mark(self, command: Id) -> Mark {
        Mark(command.get() << PART_BITS | u64::from(self.0))
    }
}

/// Whether one of `command`'s layers further out will count how the running call ends.
pub(super) fn is_counted_outside(command: Id) -> bool {
    Parts::NONE.entered_before(command).overlaps(Parts::GUARDS)
}

/// Tells `command`, until the result is dropped, that a fallback will see the running call's error.
/// One command's fallbacks may be chained, and still serve one call.
#[inline]
pub(crate) fn expect_fallback(command: Id) -> impl Sized {
    let entered = Parts::NONE.entered_before(command);
    entered.and(Parts::FALLBACK).mark(command).set()
}
