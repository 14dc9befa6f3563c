use tower::{BoxError, Service};

use super::{ThreadPool, ThreadPoolBulkheadFuture};
use crate::{
    error::Error,
    support::{always_ready, wraps_service},
};

/// The service that [`ThreadPoolBulkheadLayer`](crate::ThreadPoolBulkheadLayer) makes.
#[derive(Clone, Debug)]
pub struct ThreadPoolBulkhead<S> {
    pub(super) inner: S,
    pub(super) pool: ThreadPool,
}

wraps_service!(ThreadPoolBulkhead<S>, inner);

impl<S, Req> Service<Req> for ThreadPoolBulkhead<S>
where
    S: Service<Req> + Clone + Send + 'static,
    S::Response: Send + 'static,
    S::Error: Into<BoxError>,
    Req: Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ThreadPoolBulkheadFuture<S::Response>;

    always_ready!();

    fn call(&mut self, request: Req) -> Self::Future {
        ThreadPoolBulkheadFuture::start(&self.pool, &self.inner, request)
    }
}
