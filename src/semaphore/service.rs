use std::sync::Arc;

use tower::{BoxError, Service};

use super::{Permits, SemaphoreBulkheadFuture};
use crate::{
    error::Error,
    support::{Nanos, always_ready},
};

/// The service that [`SemaphoreBulkheadLayer`](crate::SemaphoreBulkheadLayer) makes.
#[derive(Clone, Debug)]
pub struct SemaphoreBulkhead<S> {
    pub(super) inner: S,
    pub(super) permits: Arc<Permits>,
    pub(super) max_wait: Option<Nanos>,
}

impl<S, Req> Service<Req> for SemaphoreBulkhead<S>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = SemaphoreBulkheadFuture<S, Req>;

    always_ready!();

    #[inline(always)]
    fn call(&mut self, request: Req) -> Self::Future {
        SemaphoreBulkheadFuture::start(&self.permits, self.max_wait, &mut self.inner, request)
    }
}
