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
    responses: Mutex<StoredResponses<K, Res>>,
}

impl<K: Hash + Eq, Res> Store<K, Res> {
    pub(super) fn new() -> Self {
        Self {
            next_number: AtomicU64::new(0),
            responses: Mutex::new(StoredResponses {
                entries: LruCache::unbounded(),
                bytes: 0,
                removals: LruCache::sparse(REMEMBERED_REMOVALS),
                hasher: RandomState::new(),
            }),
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
        let stored = &mut *lock(&self.responses);
        let (at, hash) = (Timestamp::now(), stored.hasher.hash_one(&key));
        if let Some((response, bytes)) = new {
            let held = stored.entries.peek(&key).map(|held| held.number);
            // A call that began later may have stored or removed this key already.
            if held.max(stored.removals.peek(&hash).copied()) <= Some(number) {
                let new = Stored {
                    response,
                    at,
                    number,
                    bytes,
                };
                stored.bytes += bytes;
                stored.bytes -= stored.entries.put(key, new).map_or(0, |old| old.bytes);
            }
        } else {
            stored.bytes -= stored.entries.pop(&key).map_or(0, |old| old.bytes);
            let latest = stored.removals.get_or_insert_mut(hash, || number);
            *latest = number.max(*latest);
        }
        stored.trim(at, limits);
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
        let mut stored = lock(&self.responses);
        let now = Timestamp::now();
        stored.trim(now, limits);
        let found = (stored.entries.peek(key)).map(|it| (it.response.clone(), now - it.at));
        drop(stored);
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
    /// The last call that removed each key, by the key's hash. It keeps a slow call from bringing
    /// back what a later one removed.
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
