//! Answers with the most recent success for the same key.

use std::{
    future::{Ready, ready},
    hash::Hash,
    sync::{Mutex, MutexGuard, PoisonError, atomic::Ordering},
    time::Duration,
};

use lru::LruCache;
use tower::BoxError;

use super::{FallbackLayer, Limits, Strategy};
use crate::{
    Error, Event,
    context::try_copy,
    support::{Timestamp, opaque_debug},
};

/// The most that responses of known size may weigh together.
const MAX_BYTES: usize = 64 << 20;

impl FallbackLayer<()> {
    /// Answers with the most recent response for the same key, and declines if there is none.
    ///
    /// The store spans requests, so `key` must hold all that the response depends on, the user
    /// included; `None` keeps a call out of it. `mark_stale` gets each answer with its age, and
    /// must let the caller tell it from a fresh one.
    ///
    /// ```
    /// use tower::{ServiceBuilder, ServiceExt};
    /// use tower_hystrix::{Error, FallbackLayer};
    ///
    /// #[derive(Clone)]
    /// struct Price { cents: u32, stale: bool }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
    /// let last_good = FallbackLayer::last_good(
    ///     |item: &u32| Some(*item),
    ///     |price: Price, _age| Price { stale: true, ..price },
    /// );
    /// let stack = ServiceBuilder::new().layer(last_good);
    /// let up = stack.clone().service_fn(|_: u32| async { Ok::<_, Error>(Price { cents: 99, stale: false }) });
    /// let down = stack.service_fn(|_: u32| async { Err("down") });
    ///
    /// assert!(!up.oneshot(7).await?.stale);
    /// assert!(down.clone().oneshot(7).await?.stale);
    /// assert!(down.oneshot(8).await.is_err());
    /// # Ok(()) }
    /// ```
    pub fn last_good<F, M, Req, K, Res>(
        key: F,
        mark_stale: M,
    ) -> FallbackLayer<LastGood<F, M, K, Res>>
    where
        F: Fn(&Req) -> Option<K>,
        M: Fn(Res, Duration) -> Res,
        K: Hash + Eq,
        Res: Clone,
    {
        FallbackLayer::of(LastGood::new(key, mark_stale, |_, response| {
            Some((try_copy(response)?, 0))
        }))
    }
}

impl<F, M, K, Res> FallbackLayer<LastGood<F, M, K, Res>> {
    /// How many responses to store: 10,000 by default. In a command, its settings decide.
    #[must_use]
    pub fn max_entries(self, max_entries: usize) -> Self {
        self.limits()
            .max_stored
            .store(max_entries, Ordering::Relaxed);
        self
    }

    /// How old an answer may be: five minutes by default. In a command, its settings decide.
    #[must_use]
    pub fn max_age(self, max_age: Duration) -> Self {
        self.limits().max_age.set(max_age);
        self
    }
}

/// Gives a copy and its bytes, as far as they are known, unless it must not be served again.
type CopyToStore<K, Res> = fn(&K, &Res) -> Option<(Res, usize)>;

/// The store of [`FallbackLayer::last_good`].
pub struct LastGood<F, M, K, Res> {
    key: F,
    mark_stale: M,
    copy: CopyToStore<K, Res>,
    store: Mutex<Store<K, Res>>,
}

opaque_debug!(LastGood<F, M, K, Res>);

/// Reading does not reorder it, so the least recently used entry is the oldest.
struct Store<K, Res> {
    entries: LruCache<K, Stored<Res>>,
    bytes: usize,
}

struct Stored<Res> {
    response: Res,
    at: Timestamp,
    bytes: usize,
}

impl<F, M, K: Hash + Eq, Res> LastGood<F, M, K, Res> {
    pub(crate) fn new(key: F, mark_stale: M, copy: CopyToStore<K, Res>) -> Self {
        Self {
            key,
            mark_stale,
            copy,
            store: Mutex::new(Store {
                entries: LruCache::unbounded(),
                bytes: 0,
            }),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Store<K, Res>> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Hash + Eq, Res> Store<K, Res> {
    fn replace(&mut self, key: K, newer: Option<Stored<Res>>) {
        self.bytes += newer.as_ref().map_or(0, |newer| newer.bytes);
        let older = match newer {
            Some(newer) => self.entries.put(key, newer),
            None => self.entries.pop(&key),
        };
        self.bytes -= older.map_or(0, |older| older.bytes);
    }

    fn trim(&mut self, now: Timestamp, limits: &Limits) {
        while let Some((_, oldest)) = self.entries.peek_lru()
            && (now - oldest.at > limits.max_age.get()
                || self.entries.len() > limits.max_stored.load(Ordering::Relaxed)
                || self.bytes > MAX_BYTES)
        {
            self.bytes -= oldest.bytes;
            self.entries.pop_lru();
        }
    }
}

impl<F, M, K, Req, Res> Strategy<Req, Res> for LastGood<F, M, K, Res>
where
    F: Fn(&Req) -> Option<K>,
    M: Fn(Res, Duration) -> Res,
    K: Hash + Eq,
    Res: Clone,
{
    type Kept = Option<K>;
    type Future = Ready<Result<Res, BoxError>>;
    const IS_ASYNC: bool = false;

    fn keep(&self, request: &Req) -> Option<K> {
        (self.key)(request)
    }

    fn observe(&self, key: Option<K>, response: &Res, limits: &Limits) {
        let Some(key) = key else { return };
        // A response that cannot be stored still outdates the one before it.
        let copy = (self.copy)(&key, response);
        let mut store = self.lock();
        let at = Timestamp::now();
        store.replace(
            key,
            copy.map(|(response, bytes)| Stored {
                response,
                at,
                bytes,
            }),
        );
        store.trim(at, limits);
    }

    fn answer(&self, error: Error, key: Option<K>, limits: &Limits) -> Self::Future {
        let mut store = self.lock();
        let now = Timestamp::now();
        store.trim(now, limits);
        let Some(stored) = key.and_then(|key| store.entries.peek(&key)) else {
            return ready(Err(error.into()));
        };
        let (response, age) = (stored.response.clone(), now - stored.at);
        drop(store);
        limits.record(&error, Event::FallbackStale);
        ready(Ok((self.mark_stale)(response, age.into())))
    }
}
