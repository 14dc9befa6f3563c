use std::hash::Hash;

use futures_util::future::{BoxFuture, Either};
use tower::{BoxError, Service};

use super::RequestCacheLayer;
use crate::{
    call::Dispatch,
    context::RequestScope,
    error::Error,
    support::{always_ready, debug_fields, opaque_future, wraps_service},
};

/// The service that [`RequestCacheLayer`] makes.
pub struct RequestCache<S, F, K> {
    pub(super) inner: S,
    pub(super) layer: RequestCacheLayer<F, K>,
}

debug_fields!(RequestCache<S: Debug, F, K>, |this| { inner: this.inner });
wraps_service!(RequestCache<S, F, K>, inner);

impl<S: Clone, F: Clone, K> Clone for RequestCache<S, F, K> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            layer: self.layer.clone(),
        }
    }
}

impl<S, F, K, Req> Service<Req> for RequestCache<S, F, K>
where
    S: Service<Req> + Clone + Send + 'static,
    S::Response: Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    F: Fn(&Req) -> Option<K>,
    K: Hash + Eq + Send + Sync + 'static,
    Req: Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = RequestCacheFuture<S, Req>;

    always_ready!();

    fn call(&mut self, request: Req) -> Self::Future {
        let RequestCacheLayer { key, cache } = &self.layer;
        let Some(key) = key(&request).filter(|_| cache.is_enabled()) else {
            let inner = Either::Left(Dispatch::start(&mut self.inner, request));
            return RequestCacheFuture { inner };
        };
        let (cache, scope) = (cache.clone(), RequestScope::current());
        let call = Dispatch::deferred(self.inner.clone(), request);
        let shared = async move { cache.share(scope, key, call).await };
        let inner = Either::Right(Box::pin(shared) as _);
        RequestCacheFuture { inner }
    }
}

opaque_future! {
    /// The future of a [`RequestCache`] service.
    pub struct RequestCacheFuture<S, Req>(
        Either<Dispatch<S, Req>, BoxFuture<'static, Result<S::Response, Error>>>
    );
}
