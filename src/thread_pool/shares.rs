//! Divides a pool's threads, or the places in its queue, among the keys of keyed layers.

use std::collections::BTreeMap;

use crate::support::Id;

/// How many places are taken, and by which keys. A call with no key can take any free place.
#[derive(Debug, Default)]
pub(super) struct Shares {
    pub(super) taken: usize,
    /// Only the keys that hold a place, so the map is no larger than the pool.
    by_key: BTreeMap<Id, usize>,
}

impl Shares {
    /// A key can hold three quarters of the places that the others leave, and at least one.
    ///
    /// A running call cannot be stopped to make room, so the rest must stay free in advance.
    pub(super) fn has_room(&self, key: Option<Id>, places: usize) -> bool {
        let free = places.saturating_sub(self.taken);
        match key.and_then(|key| self.by_key.get(&key)) {
            None => free > 0,
            Some(held) => *held < (held + free).saturating_mul(3) / 4,
        }
    }

    pub(super) fn take(&mut self, key: Option<Id>) {
        self.taken += 1;
        if let Some(key) = key {
            *self.by_key.entry(key).or_default() += 1;
        }
    }

    pub(super) fn give_back(&mut self, key: Option<Id>) {
        self.taken -= 1;
        if let Some(key) = key
            && let Some(held) = self.by_key.get_mut(&key)
        {
            *held -= 1;
            if *held == 0 {
                self.by_key.remove(&key);
            }
        }
    }
}
