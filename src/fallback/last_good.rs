//! Answers with the most recent success for the same key.

use std::{
    future::{Ready, ready},
    hash::Hash,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tower::BoxError;

use super::{
    FallbackLayer, Limits, Strategy,
    store::{Store, Stored, Turn},
};
use crate::{
    Error, Event,
    support::copy::try_copy,
    support::{Timestamp, opaque_debug, sync::lock},
};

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
            try_copy(response).map_or(Update::Remove, |copy| Update::Store(copy, 0))
        }))
    }
}

impl<F, M, K, Res> FallbackLayer<LastGood<F, M, K, Res>> {
    /// How many responses to store: 10,000 by default. A command's own setting outranks it.
    #[must_use]
    pub fn max_entries(self, max_entries: usize) -> Self {
        self.set(|own| own.max_stored = Some(max_entries))
    }

    /// How old an answer may be: five minutes by default. A command's own setting outranks it.
    #[must_use]
    pub fn max_age(self, max_age: Duration) -> Self {
        self.set(|own| own.max_age = Some(max_age))
    }
}

/// What a response means for the store.
pub(crate) enum Update<Res> {
    /// A copy, with its bytes as far as they are known.
    Store(Res, usize),
    /// It must not be served again, and still outdates the one before it.
    Remove,
    /// It says nothing of what was asked for.
    #[cfg(feature = "http")]
    Ignore,
}

/// The store of [`FallbackLayer::last_good`].
pub struct LastGood<F, M, K, Res> {
    key: F,
    mark_stale: M,
    update: fn(&K, &Res) -> Update<Res>,
    next_turn: AtomicU64,
    store: Mutex<Store<K, Res>>,
}

opaque_debug!(LastGood<F, M, K, Res>);

impl<F, M, K: Hash + Eq, Res> LastGood<F, M, K, Res> {
    pub(crate) fn new(key: F, mark_stale: M, update: fn(&K, &Res) -> Update<Res>) -> Self {
        Self {
            key,
            mark_stale,
            update,
            next_turn: AtomicU64::new(0),
            store: Mutex::new(Store::new()),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Store<K, Res>> {
        lock(&self.store)
    }
}

impl<F, M, K, Req, Res> Strategy<Req, Res> for LastGood<F, M, K, Res>
where
    F: Fn(&Req) -> Option<K>,
    M: Fn(Res, Duration) -> Res,
    K: Hash + Eq,
    Res: Clone,
{
    type Kept = Option<(K, Turn)>;
    type Future = Ready<Result<Res, BoxError>>;
    const IS_ASYNC: bool = false;

    fn keep(&self, request: &Req) -> Self::Kept {
        Some((
            (self.key)(request)?,
            self.next_turn.fetch_add(1, Ordering::Relaxed),
        ))
    }

    fn observe(&self, kept: Self::Kept, response: &Res, limits: &Limits) {
        let Some((key, turn)) = kept else { return };
        let update = (self.update)(&key, response);
        let mut store = self.lock();
        let at = Timestamp::now();
        match update {
            Update::Store(response, bytes) => store.insert(
                key,
                Stored {
                    response,
                    at,
                    turn,
                    bytes,
                },
            ),
            Update::Remove => store.remove(&key, turn),
            #[cfg(feature = "http")]
            Update::Ignore => {}
        }
        store.trim(at, limits);
    }

    fn answer(&self, error: Error, kept: Self::Kept, limits: &Limits) -> Self::Future {
        let mut store = self.lock();
        let now = Timestamp::now();
        store.trim(now, limits);
        let Some(stored) = kept.and_then(|(key, _)| store.get(&key)) else {
            return ready(Err(error.into()));
        };
        let (response, age) = (stored.response.clone(), now - stored.at);
        drop(store);
        limits.record(&error, Event::FallbackStale);
        ready(Ok((self.mark_stale)(response, age.into())))
    }
}
