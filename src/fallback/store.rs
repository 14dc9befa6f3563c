//! The responses that a last-good fallback can answer with.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    num::NonZeroUsize,
};

use lru::LruCache;

use super::Limits;
use crate::{
    settings::table,
    support::{Nanos, Timestamp},
};

/// The most that responses of known size may weigh together.
const MAX_BYTES: usize = 64 << 20;
const REMEMBERED_REMOVALS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

/// A call's place in the order in which calls began.
pub(super) type Turn = u64;

pub(super) struct Store<K, Res> {
    /// Reading does not reorder it, so the least recently used entry is the oldest.
    entries: LruCache<K, Stored<Res>>,
    bytes: usize,
    /// By the key's hash, so that a slow call cannot bring back what a later one removed.
    removals: LruCache<u64, Turn>,
    hasher: RandomState,
}

pub(super) struct Stored<Res> {
    pub(super) response: Res,
    pub(super) at: Timestamp,
    pub(super) turn: Turn,
    pub(super) bytes: usize,
}

impl<K: Hash + Eq, Res> Store<K, Res> {
    pub(super) fn new() -> Self {
        Self {
            entries: LruCache::unbounded(),
            bytes: 0,
            removals: LruCache::sparse(REMEMBERED_REMOVALS),
            hasher: RandomState::new(),
        }
    }

    pub(super) fn get(&self, key: &K) -> Option<&Stored<Res>> {
        self.entries.peek(key)
    }

    /// Stores `new`, unless a call that began later has spoken for `key`.
    pub(super) fn insert(&mut self, key: K, new: Stored<Res>) {
        let removed = self.removals.peek(&self.hasher.hash_one(&key)).copied();
        if self.get(&key).map(|held| held.turn).max(removed) > Some(new.turn) {
            return;
        }
        self.bytes += new.bytes;
        self.bytes -= self.entries.put(key, new).map_or(0, |old| old.bytes);
    }

    pub(super) fn remove(&mut self, key: &K, turn: Turn) {
        self.bytes -= self.entries.pop(key).map_or(0, |old| old.bytes);
        let latest = self
            .removals
            .get_or_insert_mut(self.hasher.hash_one(key), || turn);
        *latest = turn.max(*latest);
    }

    pub(super) fn trim(&mut self, now: Timestamp, limits: &Limits) {
        let max_age = Nanos::from(limits.value(&table::LAST_GOOD_MAX_AGE, |values| values.max_age));
        let max_entries = limits.value(&table::LAST_GOOD_MAX_ENTRIES, |values| values.max_stored);
        while let Some((_, oldest)) = self.entries.peek_lru()
            && (now - oldest.at > max_age
                || self.entries.len() > max_entries
                || self.bytes > MAX_BYTES)
        {
            self.bytes -= oldest.bytes;
            self.entries.pop_lru();
        }
    }
}
