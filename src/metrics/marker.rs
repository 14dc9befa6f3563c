//! Which of a command's layers a call has already entered.
//!
//! A user can stack a command's layers in any order. This lets them agree that the outermost one
//! counts the call, and tells that one whether a fallback will see its error.

use crate::{context::Mark, support::Id};

/// A set of a command's layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Parts(u64);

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
}

/// The low four bits hold the [`Parts`] entered, and the rest the command's id.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Marker(u64);

const PART_BITS: u32 = 4;

impl Marker {
    /// The layers of `command` that the running call has entered, as it is about to enter `parts`.
    #[inline]
    pub(crate) fn before(command: Id, parts: Parts) -> Self {
        let current = Self(Mark::current().0);
        // To meet a layer twice, the command must have called itself: that is a new call.
        if current.0 >> PART_BITS == command.get() && !current.has_entered(parts) {
            current
        } else {
            Self(command.get() << PART_BITS)
        }
    }

    #[inline]
    pub(crate) fn has_entered(self, parts: Parts) -> bool {
        Parts(self.0).overlaps(parts)
    }

    /// The mark for the code inside `parts`.
    #[inline]
    pub(crate) fn with(self, parts: Parts) -> Mark {
        Mark(self.0 | parts.0)
    }
}

/// Whether one of `command`'s layers further out will count how the running call ends.
pub(super) fn is_counted_outside(command: Id) -> bool {
    Marker::before(command, Parts::NONE).has_entered(Parts::GUARDS)
}

/// Tells `command`, until the guard is dropped, that a fallback will see the running call's error.
/// One command's fallbacks may be chained, and still serve one call.
#[inline]
pub(crate) fn expect_fallback(command: Id) -> impl Sized {
    Marker::before(command, Parts::NONE)
        .with(Parts::FALLBACK)
        .set()
}
