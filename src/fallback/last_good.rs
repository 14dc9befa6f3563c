//! Answers with the most recent success for the same key.

use std::{
    future::{Ready, ready},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use tower::BoxError;

use super::{
    FallbackLayer, Limits, Strategy,
    store::{CallNumber, Store},
};
use crate::{
    error::Error,
    support::{copy::try_copy, opaque_debug, refuse_zero},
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
        FallbackLayer::of(LastGood::new(key, mark_stale))
    }
}

/// Each of these gives the layer a new, empty store, so that it cannot evict what a clone has stored.
impl<F, M, K: Hash + Eq, Res> FallbackLayer<LastGood<F, M, K, Res>> {
    /// How many responses to store: 10,000 by default. A command's own setting outranks it.
    ///
    /// # Panics
    ///
    /// If `max_entries` is zero.
    #[must_use]
    #[track_caller]
    pub fn max_entries(self, max_entries: usize) -> Self {
        refuse_zero!(max_entries == 0, "FallbackLayer::max_entries");
        self.map_strategy(LastGood::with_new_store)
            .set(|limits| limits.own.max_stored = Some(max_entries))
    }

    /// How old an answer may be: five minutes by default. A command's own setting outranks it.
    ///
    /// # Panics
    ///
    /// If `max_age` is zero.
    #[must_use]
    #[track_caller]
    pub fn max_age(self, max_age: Duration) -> Self {
        refuse_zero!(max_age.is_zero(), "FallbackLayer::max_age");
        self.map_strategy(LastGood::with_new_store)
            .set(|limits| limits.own.max_age = Some(max_age))
    }
}

/// The store of [`FallbackLayer::last_good`].
pub struct LastGood<F, M, K, Res> {
    pub(crate) key: Arc<F>,
    /// What makes an answer of a stored response.
    pub(crate) rules: Arc<M>,
    pub(crate) store: Store<K, Res>,
}

opaque_debug!(LastGood<F, M, K, Res>);

impl<F, M, K: Hash + Eq, Res> LastGood<F, M, K, Res> {
    pub(crate) fn new(key: F, rules: M) -> Self {
        Self {
            key: Arc::new(key),
            rules: Arc::new(rules),
            store: Store::new(),
        }
    }

    fn with_new_store(&self) -> Self {
        Self {
            key: self.key.clone(),
            rules: self.rules.clone(),
            store: Store::new(),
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
    type Kept = Option<(K, CallNumber)>;
    type Future = Ready<Result<Res, BoxError>>;
    const IS_ASYNC: bool = false;

    fn keep(&self, request: &Req) -> Self::Kept {
        Some(((self.key)(request)?, self.store.next_number()))
    }

    fn observe(&self, kept: Self::Kept, response: &Res, limits: &Limits) {
        let Some((key, number)) = kept else { return };
        let copy = try_copy(response).map(|copy| (copy, 0));
        self.store.update(key, number, copy, limits);
    }

    fn answer(&self, error: &Error, kept: Self::Kept, limits: &Limits) -> Self::Future {
        let Some((key, _)) = kept else {
            return ready(Err(error.clone().into()));
        };
        let mark_stale = |response, age| Some((self.rules)(response, age));
        ready(self.store.answer(&key, error.clone(), limits, mark_stale))
    }
}
