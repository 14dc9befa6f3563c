use std::{
    hash::Hash,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::{BoxFuture, Either};
use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::RequestCacheLayer;
use crate::{
    call::Dispatch,
    context::RequestScope,
    error::Error,
    support::{always_ready, debug_fields, opaque_debug, wraps_service},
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
            return RequestCacheFuture {
                call: Either::Left(Dispatch::start(&mut self.inner, request)),
            };
        };
        let (cache, scope) = (cache.clone(), RequestScope::current());
        let call = Dispatch::deferred(self.inner.clone(), request);
        RequestCacheFuture {
            call: Either::Right(Box::pin(async move { cache.share(scope, key, call).await })),
        }
    }
}

pin_project! {
    /// The future of a [`RequestCache`] service.
    pub struct RequestCacheFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        call: Either<Dispatch<S, Req>, BoxFuture<'static, Result<S::Response, Error>>>,
    }
}

opaque_debug!(RequestCacheFuture<S, Req> where S: Service<Req>);

impl<S, Req> Future for RequestCacheFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().call.poll(cx)
    }
}
