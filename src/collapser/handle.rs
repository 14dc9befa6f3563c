use std::{
    fmt,
    hash::Hash,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::Service;

use super::{CollapserSnapshot, CollapserState, batcher::LookUp};
use crate::{
    context::RequestScope,
    error::Error,
    request_cache::Cache,
    support::{always_ready, opaque_debug},
};

/// Turns lookups of single keys into batch calls through a [`Command`](crate::Command). Clones
/// share their batches.
///
/// A batch leaves after a short delay, or at once when it is full. Lookups of equal keys in it
/// share one result. Call [`get`](Self::get), or use it as a `Service<K>`.
///
/// ```
/// use tower_hystrix::Registry;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let registry = Registry::adaptive();
/// let names = registry
///     .collapser("names")
///     .max_requests_in_batch(100)
///     .build(&registry.command("users"), |ids: Vec<u32>| async move {
///         Ok(ids.into_iter().map(|id| (id, format!("user {id}"))).collect())
///     })?;
///
/// let (one, two) = tokio::try_join!(names.get(1), names.get(2))?;
/// assert_eq!([one, two], ["user 1", "user 2"]);
/// assert_eq!(names.snapshot().total.batches, 1);
/// # Ok(()) }
/// ```
pub struct Collapser<K, V>(pub(super) Arc<CollapserInner<K, V>>);

pub(super) struct CollapserInner<K, V> {
    pub(super) state: Arc<CollapserState>,
    pub(super) batcher: Arc<dyn LookUp<K, V>>,
    pub(super) global: bool,
    pub(super) cache: Option<Cache<K>>,
}

impl<K, V> Collapser<K, V>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    V: Clone + Send + 'static,
{
    /// Looks `key` up. It joins a batch when the future is first polled, so await lookups together,
    /// as with `join!`, and not one after another.
    ///
    /// # Errors
    ///
    /// The key's own error or the batch's; a [`MissingResult`](crate::MissingResult) if the batch
    /// had neither; or [`SemaphoreRejected`](crate::ErrorKind::SemaphoreRejected) if too many keys
    /// are pending.
    pub fn get(&self, key: K) -> CollapserFuture<V> {
        let (inner, scope) = (self.0.clone(), RequestScope::current());
        CollapserFuture(Box::pin(async move {
            inner.get(RequestScope::current().or(scope), key).await
        }))
    }

    /// Makes the current scope forget the value of `key`, if the collapser is
    /// [`cached`](super::CollapserBuilder::cached).
    pub fn invalidate(&self, key: &K) {
        if let Some(cache) = &self.0.cache {
            cache.invalidate(RequestScope::current().as_ref(), key);
        }
    }

    /// Its counts, batch sizes and settings now.
    pub fn snapshot(&self) -> CollapserSnapshot {
        self.0.state.snapshot()
    }
}

impl<K, V> CollapserInner<K, V>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    V: Clone + Send + 'static,
{
    async fn get(&self, scope: Option<RequestScope>, key: K) -> Result<V, Error> {
        let (batcher, batch_scope) = (self.batcher.clone(), scope.clone().filter(|_| !self.global));
        let cache = self.cache.as_ref();
        let Some(cache) = cache.filter(|_| self.state.settings().cache_enabled) else {
            return batcher.look_up(batch_scope, key).await;
        };
        let missed = Arc::new(AtomicBool::new(false));
        let lookup = {
            let (missed, key) = (missed.clone(), key.clone());
            async move {
                missed.store(true, Relaxed);
                batcher.look_up(batch_scope, key).await
            }
        };
        let result = cache.share(scope, key, lookup).await;
        if !missed.load(Relaxed) {
            self.state.record_cache_hit();
        }
        result
    }
}

impl<K, V> Service<K> for Collapser<K, V>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    V: Clone + Send + 'static,
{
    type Response = V;
    type Error = Error;
    type Future = CollapserFuture<V>;

    always_ready!();

    fn call(&mut self, key: K) -> Self::Future {
        self.get(key)
    }
}

impl<K, V> Clone for Collapser<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, V> fmt::Debug for Collapser<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collapser")
            .field("key", &self.0.state.key())
            .finish_non_exhaustive()
    }
}

/// The future of one lookup in a [`Collapser`].
#[must_use = "a lookup does nothing until it is awaited"]
pub struct CollapserFuture<V>(BoxFuture<'static, Result<V, Error>>);

opaque_debug!(CollapserFuture<V>);

impl<V> Future for CollapserFuture<V> {
    type Output = Result<V, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}
