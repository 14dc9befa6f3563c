use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{Limits, Standby, Strategy, WithFallback};
use crate::{
    call::Dispatch,
    context::Delivery,
    error::Error,
    support::{always_ready, debug_fields, opaque_debug, wraps_service},
};

/// What a [`FallbackLayer`](crate::FallbackLayer) and all its services share.
pub(super) struct Bound<F> {
    pub(super) strategy: Arc<F>,
    pub(super) limits: Limits,
}

/// The service that [`FallbackLayer`](crate::FallbackLayer) makes.
pub struct Fallback<S, F> {
    pub(super) inner: S,
    pub(super) bound: Arc<Bound<F>>,
}

debug_fields!(Fallback<S: Debug, F>, |this| { inner: this.inner, limits: this.bound.limits });
wraps_service!(Fallback<S, F>, inner);

impl<S: Clone, F> Clone for Fallback<S, F> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            bound: self.bound.clone(),
        }
    }
}

impl<S, F, Req> Service<Req> for Fallback<S, F>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
    F: Strategy<Req, S::Response>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = FallbackFuture<S, F, Req>;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let standby = Prepared {
            kept: Some(self.bound.strategy.keep(&request)),
            bound: self.bound.clone(),
        };
        let inner = WithFallback::start(standby, || Dispatch::start(&mut self.inner, request));
        FallbackFuture { inner }
    }
}

/// A strategy, with what it has kept of one request.
struct Prepared<F: Strategy<Req, Res>, Req, Res> {
    bound: Arc<Bound<F>>,
    kept: Option<F::Kept>,
}

impl<F: Strategy<Req, Res>, Req, Res> Standby<Res> for Prepared<F, Req, Res> {
    type Answer = F::Future;
    const IS_ASYNC: bool = F::IS_ASYNC;

    fn limits(&self) -> &Limits {
        &self.bound.limits
    }

    fn needs_time(&self) -> bool {
        self.kept.as_ref().is_some_and(F::needs_time)
    }

    fn delivery(&self) -> Option<&Delivery> {
        self.kept.as_ref().and_then(F::delivery)
    }

    fn observe(&mut self, response: &Res) {
        if let Some(kept) = self.kept.take() {
            (self.bound.strategy).observe(kept, response, self.limits());
        }
    }

    fn take(&mut self) -> (&Limits, impl FnOnce(&Error) -> F::Future) {
        let kept = self.kept.take().expect("polled after completion");
        let Bound { strategy, limits } = &*self.bound;
        (limits, move |error: &Error| {
            strategy.answer(error, kept, limits)
        })
    }
}

pin_project! {
    /// The future of a [`Fallback`] service.
    pub struct FallbackFuture<S, F, Req>
    where
        S: Service<Req>,
        F: Strategy<Req, S::Response>,
    {
        #[pin]
        inner: WithFallback<Dispatch<S, Req>, Prepared<F, Req, S::Response>, F::Future>,
    }
}

opaque_debug!(FallbackFuture<S, F, Req> where S: Service<Req>, F: Strategy<Req, S::Response>);

impl<S, F, Req> Future for FallbackFuture<S, F, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
    F: Strategy<Req, S::Response>,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().inner.poll(cx)
    }
}
