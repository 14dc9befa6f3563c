use tower_layer::Layer;

use super::{CircuitBreaker, CircuitBreakerService};

/// Counts how calls end and, while the circuit is open, fails them at once with
/// [`ErrorKind::ShortCircuited`](crate::ErrorKind::ShortCircuited).
///
/// Failures, timeouts and panics count against the dependency, and so does a call that is given up
/// once it is overdue. Bad requests do not, nor as a rule do bulkhead rejections. It counts timeouts on either side of a
/// [`TimeoutLayer`](crate::TimeoutLayer), but a fallback inside it hides errors from it.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{CircuitBreaker, CircuitBreakerLayer, ErrorKind};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let breaker = CircuitBreaker::builder("users").request_volume_threshold(1).build()?;
/// let failing = ServiceBuilder::new()
///     .layer(CircuitBreakerLayer::new(breaker))
///     .service_fn(|()| async { Err::<(), _>("down") });
///
/// assert_eq!(failing.clone().oneshot(()).await.unwrap_err().kind(), ErrorKind::Failure);
/// assert_eq!(failing.oneshot(()).await.unwrap_err().kind(), ErrorKind::ShortCircuited);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct CircuitBreakerLayer {
    breaker: CircuitBreaker,
}

impl CircuitBreakerLayer {
    /// Guards calls with `breaker`.
    pub fn new(breaker: CircuitBreaker) -> Self {
        Self { breaker }
    }
}

impl<S: Clone> Layer<S> for CircuitBreakerLayer {
    type Service = CircuitBreakerService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        CircuitBreakerService {
            inner,
            breaker: self.breaker.clone(),
        }
    }
}
