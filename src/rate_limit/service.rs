use tower::{BoxError, Service};

use super::RateLimitLayer;
use crate::{
    call::{Dispatch, Guarded},
    error::Error,
    support::{always_ready, opaque_future, wraps_service},
};

/// The service that [`RateLimitLayer`] makes.
#[derive(Clone, Debug)]
pub struct RateLimit<S> {
    pub(super) inner: S,
    pub(super) limit: RateLimitLayer,
}

wraps_service!(RateLimit<S>, inner);

impl<S, Req> Service<Req> for RateLimit<S>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = RateLimitFuture<S, Req>;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let begin = |when| Dispatch::on(when, &mut self.inner, request);
        let inner = Guarded::start(self.limit.clone(), begin);
        RateLimitFuture { inner }
    }
}

opaque_future! {
    /// The future of a [`RateLimit`] service.
    pub struct RateLimitFuture<S, Req>(Guarded<RateLimitLayer, Dispatch<S, Req>>);
}
