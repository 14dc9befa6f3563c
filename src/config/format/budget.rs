//! How large a file may grow as its aliases and the names of its nested keys are written out.

use std::{iter::Sum, ops::Add};

use crate::config::{Diagnostic, entry::Location};

const MAX_ITEMS: usize = 400_000;
const MAX_BYTES: usize = 16 << 20;

/// A number of names and values, and the length of their text.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    items: usize,
    bytes: usize,
}

impl Size {
    pub(super) fn of(text: &str) -> Self {
        Self {
            items: 1,
            bytes: text.len(),
        }
    }

    pub(super) fn of_entry(name: &str, value: Option<&str>) -> Self {
        Self::of(name) + Self::of(value.unwrap_or_default())
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            items: self.items + other.items,
            bytes: self.bytes + other.bytes,
        }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

/// It is spent as a file is read, so one that is too large is refused before it is all in memory.
#[derive(Default)]
pub(super) struct SizeBudget(Size);

impl SizeBudget {
    pub(super) fn spend(&mut self, size: Size, place: &Location) -> Result<(), Diagnostic> {
        self.0 = self.0 + size;
        let limit = match self.0 {
            Size { items, .. } if items > MAX_ITEMS => format!("{MAX_ITEMS} names and values"),
            Size { bytes, .. } if bytes > MAX_BYTES => format!("{} MiB", MAX_BYTES >> 20),
            _ => return Ok(()),
        };
        let message = format!(
            "grows past {limit} as its aliases and nested names are written out; move Hystrix's keys to a file of their own"
        );
        Err(Diagnostic::error(place, message))
    }
}
