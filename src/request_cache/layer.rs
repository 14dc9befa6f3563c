use std::hash::Hash;

use tower_layer::Layer;

use super::{Cache, InvalidateLayer, RequestCache};
use crate::{context::RequestScope, support::opaque_debug};

/// Within one [`RequestScope`], makes calls with equal keys share one execution.
///
/// Callers that overlap share its outcome, and it goes on while any of them waits. A response is
/// then kept until the scope ends; an error is not. Outside a scope, and past 10,000 keys in one,
/// calls run uncached.
///
/// ```
/// use std::sync::atomic::{AtomicU32, Ordering};
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{Error, RequestCacheLayer, RequestScope};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// static READS: AtomicU32 = AtomicU32::new(0);
/// let cache = RequestCacheLayer::new(|id: &u32| Some(*id));
/// let read = ServiceBuilder::new()
///     .layer(cache.clone())
///     .service_fn(|_id: u32| async { Ok::<_, Error>(READS.fetch_add(1, Ordering::Relaxed)) });
///
/// RequestScope::new().run(async {
///     assert_eq!(read.clone().oneshot(7).await?, 0);
///     assert_eq!(read.clone().oneshot(7).await?, 0);
///     cache.invalidate(&7);
///     assert_eq!(read.clone().oneshot(7).await?, 1);
///     Ok(())
/// }).await
/// # }
/// ```
pub struct RequestCacheLayer<F, K> {
    pub(super) key: F,
    pub(crate) cache: Cache<K>,
}

impl<F, K: Hash + Eq + Send + Sync + 'static> RequestCacheLayer<F, K> {
    /// `key` gives each request's cache key, or `None` for a call that is not to be cached.
    pub fn new<Req>(key: F) -> Self
    where
        F: Fn(&Req) -> Option<K> + Clone,
    {
        Self {
            key,
            cache: Cache::new(),
        }
    }

    /// Forgets `key` in the current scope. A call in flight for it is not kept when it ends.
    pub fn invalidate(&self, key: &K) {
        self.cache.invalidate(RequestScope::current().as_ref(), key);
    }

    /// A layer for the service that writes: each call invalidates the key that `key` gives for it.
    ///
    /// ```
    /// # use tower_hystrix::RequestCacheLayer;
    /// struct Rename { id: u32, name: String }
    ///
    /// let reads = RequestCacheLayer::new(|id: &u32| Some(*id));
    /// let writes = reads.invalidate_layer(|rename: &Rename| Some(rename.id));
    /// ```
    pub fn invalidate_layer<W, Req>(&self, key: W) -> InvalidateLayer<W, K>
    where
        W: Fn(&Req) -> Option<K> + Clone,
    {
        InvalidateLayer(RequestCacheLayer {
            key,
            cache: self.cache.clone(),
        })
    }
}

impl<F: Clone, K> Clone for RequestCacheLayer<F, K> {
    fn clone(&self) -> Self {
        Self {
            key: self.key.clone(),
            cache: self.cache.clone(),
        }
    }
}

opaque_debug!(RequestCacheLayer<F, K>);

impl<S: Clone, F: Clone, K> Layer<S> for RequestCacheLayer<F, K> {
    type Service = RequestCache<S, F, K>;

    fn layer(&self, inner: S) -> Self::Service {
        RequestCache {
            inner,
            layer: self.clone(),
        }
    }
}
