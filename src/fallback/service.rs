use std::sync::Arc;

use tower::{BoxError, Service};

use super::{FallbackFuture, Limits, Strategy};
use crate::{
    error::Error,
    support::{Id, always_ready, debug_fields, wraps_service},
};

/// What a [`FallbackLayer`](crate::FallbackLayer) and all its services share.
pub(super) struct Shared<F> {
    pub(super) strategy: Arc<F>,
    pub(super) limits: Arc<Limits>,
}

/// The service that [`FallbackLayer`](crate::FallbackLayer) makes.
pub struct Fallback<S, F> {
    pub(super) inner: S,
    pub(super) shared: Arc<Shared<F>>,
    /// The id of the fallback's command. It is kept here so that a call need not follow three
    /// pointers to the limits.
    pub(super) command: Option<Id>,
}

debug_fields!(Fallback<S: Debug, F>, |this| { inner: this.inner, limits: this.shared.limits });
wraps_service!(Fallback<S, F>, inner);

impl<S: Clone, F> Clone for Fallback<S, F> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            shared: self.shared.clone(),
            command: self.command,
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
        FallbackFuture::start(self, request)
    }
}
