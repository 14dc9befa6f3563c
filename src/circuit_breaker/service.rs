use tower::{BoxError, Service};

use super::{CircuitBreaker, CircuitBreakerFuture};
use crate::{
    error::Error,
    support::{always_ready, wraps_service},
};

/// The service that [`CircuitBreakerLayer`](crate::CircuitBreakerLayer) makes.
#[derive(Clone, Debug)]
pub struct CircuitBreakerService<S> {
    pub(crate) inner: S,
    pub(super) breaker: CircuitBreaker,
}

wraps_service!(CircuitBreakerService<S>, inner);

impl<S, Req> Service<Req> for CircuitBreakerService<S>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = CircuitBreakerFuture<S, Req>;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        CircuitBreakerFuture::start(&self.breaker, &mut self.inner, request)
    }
}
