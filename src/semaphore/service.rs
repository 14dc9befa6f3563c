use std::{sync::Arc, time::Duration};

use tower::{BoxError, Service};

use super::{Permits, SemaphoreBulkheadFuture};
use crate::{
    error::Error,
    support::{Nanos, always_ready, debug_fields, wraps_service},
};

/// The service that [`SemaphoreBulkheadLayer`](crate::SemaphoreBulkheadLayer) makes.
#[derive(Clone)]
pub struct SemaphoreBulkhead<S> {
    pub(super) inner: S,
    pub(super) permits: Arc<Permits>,
    pub(super) max_wait: Option<Nanos>,
}

debug_fields!(SemaphoreBulkhead<S: Debug>, |this| { inner: this.inner, limit: this.permits.limit(), in_use: this.permits.in_use(), max_wait: this.max_wait.map(Duration::from) });
wraps_service!(SemaphoreBulkhead<S>, inner);

impl<S, Req> Service<Req> for SemaphoreBulkhead<S>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = SemaphoreBulkheadFuture<S, Req>;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        SemaphoreBulkheadFuture::start(&self.permits, self.max_wait, &mut self.inner, request)
    }
}
