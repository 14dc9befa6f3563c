//! The responses that a last-good fallback can answer with.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    num::NonZeroUsize,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use lru::LruCache;
use tower::BoxError;

use super::Limits;
use crate::{
    error::Error,
    metrics::Event,
    settings::table,
    support::{Nanos, Timestamp, sync::lock},
};

/// The most that responses of known size may weigh together.
const MAX_BYTES: usize = 64 << 20;
const REMEMBERED_REMOVALS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

/// A call's place in the order in which calls began.
pub(crate) type CallNumber = u64;

pub(crate) struct Store<K, Res> {
    next_number: AtomicU64,
    entries: Mutex<StoredResponses<K, Res>>,
}

impl<K: Hash + Eq, Res> Store<K, Res> {
    pub(super) fn new() -> Self {
        Self {
            next_number: AtomicU64::new(0),
            entries: Mutex::new(StoredResponses::new()),
        }
    }

    pub(crate) fn next_number(&self) -> CallNumber {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    /// Takes a call's response, with its bytes as far as they are known. `None` is one that must
    /// not be served again, and still outdates the one before it.
    pub(crate) fn update(
        &self,
        key: K,
        number: CallNumber,
        new: Option<(Res, usize)>,
        limits: &Limits,
    ) {
        let mut entries = lock(&self.entries);
        let at = Timestamp::now();
        match new {
            Some((response, bytes)) => entries.insert(
                key,
                Stored {
                    response,
                    at,
                    number,
                    bytes,
                },
            ),
            None => entries.remove(&key, number),
        }
        entries.trim(at, limits);
    }

    /// What `prepare` makes of the response for `key` and its time in the store, or else `error`.
    pub(crate) fn answer<T>(
        &self,
        key: &K,
        error: Error,
        limits: &Limits,
        prepare: impl FnOnce(Res, Duration) -> Option<T>,
    ) -> Result<T, BoxError>
    where
        Res: Clone,
    {
        let mut entries = lock(&self.entries);
        let now = Timestamp::now();
        entries.trim(now, limits);
        let found = entries
            .get(key)
            .map(|it| (it.response.clone(), now - it.at));
        drop(entries);
        let Some(answer) = found.and_then(|(response, age)| prepare(response, age.into())) else {
            return Err(error.into());
        };
        limits.record(&error, Event::FallbackStale);
        Ok(answer)
    }
}

struct StoredResponses<K, Res> {
    /// Reading does not reorder it, so the least recently used entry is the oldest.
    entries: LruCache<K, Stored<Res>>,
    bytes: usize,
    /// By the key's hash, so that a slow call cannot bring back what a later one removed.
    removals: LruCache<u64, CallNumber>,
    hasher: RandomState,
}

struct Stored<Res> {
    response: Res,
    at: Timestamp,
    number: CallNumber,
    bytes: usize,
}

impl<K: Hash + Eq, Res> StoredResponses<K, Res> {
    fn new() -> Self {
        Self {
            entries: LruCache::unbounded(),
            bytes: 0,
            removals: LruCache::sparse(REMEMBERED_REMOVALS),
            hasher: RandomState::new(),
        }
    }

    fn get(&self, key: &K) -> Option<&Stored<Res>> {
        self.entries.peek(key)
    }

    /// Stores `new`, unless a call that began later has spoken for `key`.
    fn insert(&mut self, key: K, new: Stored<Res>) {
        let removed = self.removals.peek(&self.hasher.hash_one(&key)).copied();
        if self.get(&key).map(|held| held.number).max(removed) > Some(new.number) {
            return;
        }
        self.bytes += new.bytes;
        self.bytes -= self.entries.put(key, new).map_or(0, |old| old.bytes);
    }

    fn remove(&mut self, key: &K, number: CallNumber) {
        self.bytes -= self.entries.pop(key).map_or(0, |old| old.bytes);
        let latest = self
            .removals
            .get_or_insert_mut(self.hasher.hash_one(key), || number);
        *latest = number.max(*latest);
    }

    fn trim(&mut self, now: Timestamp, limits: &Limits) {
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
