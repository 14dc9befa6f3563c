use tower::{BoxError, Service};

use super::SemaphoreBulkheadLayer;
use crate::{
    call::{Dispatch, Guarded},
    error::Error,
    support::{always_ready, opaque_future, wraps_service},
};

/// The service that [`SemaphoreBulkheadLayer`] makes.
#[derive(Clone, Debug)]
pub struct SemaphoreBulkhead<S> {
    pub(super) inner: S,
    pub(super) bulkhead: SemaphoreBulkheadLayer,
}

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
        let begin = |when| Dispatch::on(when, &mut self.inner, request);
        let inner = Guarded::start(self.bulkhead.clone(), begin);
        SemaphoreBulkheadFuture { inner }
    }
}

opaque_future! {
    /// The future of a [`SemaphoreBulkhead`] service.
    pub struct SemaphoreBulkheadFuture<S, Req>(Guarded<SemaphoreBulkheadLayer, Dispatch<S, Req>>);
}
