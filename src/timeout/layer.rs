use std::time::Duration;

use tower_layer::Layer;

use super::{PerRequest, Timeout};
use crate::support::refuse_zero;

/// Fails a call with [`ErrorKind::Timeout`](crate::ErrorKind::Timeout) when its time is up, and
/// drops the inner future.
///
/// The time runs from `call`, so it covers waiting for the inner service and for a bulkhead. A call
/// inside another timeout gets no more than that one has left, and does not start if nothing is.
///
/// Code that blocks its thread cannot be dropped. Put a
/// [`ThreadPoolBulkheadLayer`](crate::ThreadPoolBulkheadLayer) inside the timeout for that.
///
/// ```
/// use std::{future::pending, time::Duration};
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{Error, ErrorKind, TimeoutLayer};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let hung = ServiceBuilder::new()
///     .layer(TimeoutLayer::new(Duration::from_secs(1)))
///     .service_fn(|()| pending::<Result<(), Error>>());
/// assert_eq!(hung.oneshot(()).await.unwrap_err().kind(), ErrorKind::Timeout);
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TimeoutLayer<T = Duration> {
    timeout: T,
}

impl TimeoutLayer {
    /// Gives every call the same time.
    ///
    /// # Panics
    ///
    /// If `timeout` is zero. For a time that you compute, and that may have run out, use
    /// [`per_request`](Self::per_request).
    #[track_caller]
    pub const fn new(timeout: Duration) -> Self {
        refuse_zero!(timeout.is_zero(), "TimeoutLayer::new");
        Self { timeout }
    }

    /// Lets `choose` pick each call's time. [`Duration::MAX`] means no limit, and zero that the
    /// call's time is already up.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower_hystrix::TimeoutLayer;
    /// let layer = TimeoutLayer::per_request(|query: &String| {
    ///     Duration::from_secs(if query.starts_with("report") { 30 } else { 1 })
    /// });
    /// ```
    pub fn per_request<Req, F>(choose: F) -> TimeoutLayer<PerRequest<F>>
    where
        F: Fn(&Req) -> Duration + Clone,
    {
        TimeoutLayer {
            timeout: PerRequest(choose),
        }
    }
}

impl<S: Clone, T: Clone> Layer<S> for TimeoutLayer<T> {
    type Service = Timeout<S, T>;

    fn layer(&self, inner: S) -> Self::Service {
        Timeout::new(inner, self.timeout.clone())
    }
}
