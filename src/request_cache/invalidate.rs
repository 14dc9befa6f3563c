//! Lets a write invalidate a read's entry.

use std::{
    hash::Hash,
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};
use tower_layer::Layer;

use super::RequestCacheLayer;
use crate::{
    call::Dispatch,
    context::RequestScope,
    error::Error,
    support::{always_ready, debug_fields, opaque_debug, wraps_service},
};

/// Invalidates a cache entry on each call, from [`RequestCacheLayer::invalidate_layer`].
///
/// It does so as the write begins and again as it ends, however it ends: a read made meanwhile may
/// have seen either value, and a write that timed out may still have happened.
pub struct InvalidateLayer<F, K>(pub(super) RequestCacheLayer<F, K>);

opaque_debug!(InvalidateLayer<F, K>);

impl<F: Clone, K> Clone for InvalidateLayer<F, K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: Clone, F: Clone, K> Layer<S> for InvalidateLayer<F, K> {
    type Service = Invalidate<S, F, K>;

    fn layer(&self, inner: S) -> Self::Service {
        Invalidate {
            inner,
            layer: self.0.clone(),
        }
    }
}

/// The service that [`InvalidateLayer`] makes.
pub struct Invalidate<S, F, K> {
    inner: S,
    layer: RequestCacheLayer<F, K>,
}

debug_fields!(Invalidate<S: Debug, F, K>, |this| { inner: this.inner });
wraps_service!(Invalidate<S, F, K>, inner);

impl<S: Clone, F: Clone, K> Clone for Invalidate<S, F, K> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            layer: self.layer.clone(),
        }
    }
}

impl<S, F, K, Req> Service<Req> for Invalidate<S, F, K>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
    F: Fn(&Req) -> Option<K>,
    K: Hash + Eq + Send + Sync + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = InvalidateFuture<S, Req>;

    always_ready!();

    fn call(&mut self, request: Req) -> Self::Future {
        let write = (self.layer.key)(&request).map(|key| {
            let cache = self.layer.cache.clone();
            Write::begin(move |scope| cache.invalidate(scope, &key))
        });
        InvalidateFuture::start(write, &mut self.inner, request)
    }
}

type Forget = Box<dyn Fn(Option<&RequestScope>) + Send + Sync>;

/// A write in progress, which invalidates when made and when dropped.
pub(crate) struct Write {
    forget: Forget,
    scope: Option<RequestScope>,
}

impl Write {
    pub(crate) fn begin(forget: impl Fn(Option<&RequestScope>) + Send + Sync + 'static) -> Self {
        let mut write = Self {
            forget: Box::new(forget),
            scope: None,
        };
        write.find_scope();
        write
    }

    /// Invalidates in the current scope, if that is a new one. A call can be made outside the scope
    /// that then polls it.
    fn find_scope(&mut self) {
        if let Some(scope) = RequestScope::current()
            && !self
                .scope
                .as_ref()
                .is_some_and(|known| known.is_same(&scope))
        {
            (self.forget)(Some(&scope));
            self.scope = Some(scope);
        }
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        (self.forget)(self.scope.as_ref());
    }
}

pin_project! {
    /// The future of an [`Invalidate`] service.
    pub struct InvalidateFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        call: Dispatch<S, Req>,
        write: Option<Write>,
    }
}

opaque_debug!(InvalidateFuture<S, Req> where S: Service<Req>);

impl<S, Req> InvalidateFuture<S, Req>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    pub(crate) fn start(write: Option<Write>, service: &mut S, request: Req) -> Self {
        Self {
            call: Dispatch::start(service, request),
            write,
        }
    }
}

impl<S, Req> Future for InvalidateFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Some(write) = this.write {
            write.find_scope();
        }
        let result = ready!(this.call.poll(cx));
        *this.write = None;
        Poll::Ready(result)
    }
}
