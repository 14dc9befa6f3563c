//! Shows an open circuit as a service that is not ready, for load balancers.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    sync::futures::OwnedNotified,
    time::{Timeout, timeout},
};
use tower::Service;
use tower_layer::Layer;

use super::{CircuitBreaker, CircuitState};
use crate::support::{Timestamp, debug_fields, wraps_service};

/// Is not ready while its breaker would refuse a call, and wakes when a probe is due.
///
/// Put it outermost on each instance behind `tower::balance`. Without it, a dead instance is always
/// ready and answers fastest, so it attracts the traffic. The balancer waits while all circuits are
/// open, so put a timeout around it. Elsewhere, leave it out: a fallback needs the error of a short
/// circuit, not a wait. A command's [replicas](crate::replicas) need no gate.
///
/// ```
/// use futures_util::FutureExt;
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{CircuitBreaker, CircuitBreakerLayer, CircuitGateLayer, Error};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let breaker = CircuitBreaker::builder("10.0.0.7").build()?;
/// let mut instance = ServiceBuilder::new()
///     .layer(CircuitGateLayer::new(breaker.clone()))
///     .layer(CircuitBreakerLayer::new(breaker.clone()))
///     .service_fn(|()| async { Ok::<_, Error>(()) });
///
/// breaker.force_open();
/// assert!(instance.ready().now_or_never().is_none());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct CircuitGateLayer {
    breaker: CircuitBreaker,
}

impl CircuitGateLayer {
    /// Follows `breaker`, which a layer further in must feed.
    pub fn new(breaker: CircuitBreaker) -> Self {
        Self { breaker }
    }
}

impl<S> Layer<S> for CircuitGateLayer {
    type Service = CircuitGate<S>;

    fn layer(&self, inner: S) -> Self::Service {
        CircuitGate {
            inner,
            breaker: self.breaker.clone(),
            wait: None,
        }
    }
}

/// The service that [`CircuitGateLayer`] makes.
pub struct CircuitGate<S> {
    inner: S,
    breaker: CircuitBreaker,
    wait: Option<Pin<Box<Timeout<OwnedNotified>>>>,
}

debug_fields!(CircuitGate<S: Debug>, |this| { inner: this.inner, breaker: this.breaker });
wraps_service!(CircuitGate<S>, inner);

impl<S: Clone> Clone for CircuitGate<S> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            breaker: self.breaker.clone(),
            wait: None,
        }
    }
}

impl<S: Service<Req>, Req> Service<Req> for CircuitGate<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        let breaker = self.breaker.shared();
        while breaker.state() != CircuitState::Closed {
            if let Some(wait) = &mut self.wait {
                let _woken_or_due = ready!(wait.as_mut().poll(cx));
            }
            // Taken before the question, so that no signal falls between the two.
            let admits_sooner = breaker.admits_sooner.clone().notified_owned();
            let (due, now) = (breaker.admits_from(), Timestamp::now());
            if due <= now {
                break;
            }
            self.wait = Some(Box::pin(timeout((due - now).into(), admits_sooner)));
        }
        self.wait = None;
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        self.inner.call(request)
    }
}
