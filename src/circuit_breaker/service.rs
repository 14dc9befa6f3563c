use tower::{BoxError, Service};

use super::CircuitBreaker;
use crate::{
    call::{Dispatch, Guarded},
    error::Error,
    support::{always_ready, opaque_future, wraps_service},
};

/// The service that [`CircuitBreakerLayer`](crate::CircuitBreakerLayer) makes.
#[derive(Clone, Debug)]
pub struct CircuitBreakerService<S> {
    pub(super) inner: S,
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
        let begin = |when| Dispatch::on(when, &mut self.inner, request);
        let inner = Guarded::start(self.breaker.clone(), begin);
        CircuitBreakerFuture { inner }
    }
}

opaque_future! {
    /// The future of a [`CircuitBreakerService`].
    pub struct CircuitBreakerFuture<S, Req>(Guarded<CircuitBreaker, Dispatch<S, Req>>);
}
