use tower_layer::Layer;

use super::{ThreadPool, ThreadPoolBulkhead};

/// Runs each call, `Service::call` included, on a thread of a [`ThreadPool`]. When the pool and its
/// queue are full, calls fail with
/// [`ErrorKind::ThreadPoolRejected`](crate::ErrorKind::ThreadPoolRejected).
///
/// Put the timeout outside it: the caller then gets its answer on time even if the call blocks. The
/// thread stays taken until the work really ends; see [`is_cancelled`](crate::is_cancelled). The
/// [`CallContext`](crate::CallContext) and the `tracing` span go with the call.
///
/// ```
/// use std::{thread, time::Duration};
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{Error, ErrorKind, ThreadPool, ThreadPoolBulkheadLayer, TimeoutLayer};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let stuck = ServiceBuilder::new()
///     .layer(TimeoutLayer::new(Duration::from_millis(50)))
///     .layer(ThreadPoolBulkheadLayer::new(ThreadPool::builder("legacy").build()?))
///     .service_fn(|()| async {
///         thread::sleep(Duration::from_secs(3600));
///         Ok::<_, Error>(())
///     });
/// assert_eq!(stuck.oneshot(()).await.unwrap_err().kind(), ErrorKind::Timeout);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct ThreadPoolBulkheadLayer {
    pool: ThreadPool,
}

impl ThreadPoolBulkheadLayer {
    /// Runs calls on `pool`.
    pub fn new(pool: ThreadPool) -> Self {
        Self { pool }
    }
}

impl<S: Clone> Layer<S> for ThreadPoolBulkheadLayer {
    type Service = ThreadPoolBulkhead<S>;

    fn layer(&self, inner: S) -> Self::Service {
        ThreadPoolBulkhead {
            inner,
            pool: self.pool.clone(),
        }
    }
}
