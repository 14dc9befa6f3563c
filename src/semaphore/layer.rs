use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use tower_layer::Layer;

use super::{Permits, SemaphoreBulkhead};
use crate::{
    settings::{Assignments, InvalidSetting, Resolved, Section, table},
    support::{Nanos, debug_fields, refuse_zero},
};

/// Admits a limited number of calls at once, and fails the rest with
/// [`ErrorKind::SemaphoreRejected`](crate::ErrorKind::SemaphoreRejected).
///
/// The limit belongs to this value: its clones, and every service that they make, share it.
///
/// ```
/// use std::future::pending;
/// use tower::{Service, ServiceBuilder};
/// use tower_hystrix::{Error, ErrorKind, SemaphoreBulkheadLayer};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let mut slow = ServiceBuilder::new()
///     .layer(SemaphoreBulkheadLayer::new(1))
///     .service_fn(|()| pending::<Result<(), Error>>());
/// let _running = slow.call(());
/// assert_eq!(slow.call(()).await.unwrap_err().kind(), ErrorKind::SemaphoreRejected);
/// # }
/// ```
#[derive(Clone)]
pub struct SemaphoreBulkheadLayer {
    pub(super) permits: Arc<Permits>,
    /// In place of the wait that the permits are configured with.
    pub(super) max_wait: Option<Nanos>,
}

debug_fields!(SemaphoreBulkheadLayer, |this| { limit: this.permits.limit(), in_use: this.permits.in_use(), max_wait: this.max_wait.map(Duration::from) });

impl SemaphoreBulkheadLayer {
    /// Admits `max_concurrent_requests` calls at once.
    ///
    /// # Panics
    ///
    /// If `max_concurrent_requests` is zero.
    #[track_caller]
    pub fn new(max_concurrent_requests: usize) -> Self {
        refuse_zero!(max_concurrent_requests == 0, "SemaphoreBulkheadLayer::new");
        Self::of(Arc::new(Permits::bare(max_concurrent_requests)))
    }

    /// Refuses nothing until the service is overloaded, and then follows its capacity.
    ///
    /// It admits at most 10,000 calls at once. Put a timeout around it: that tells it how long a
    /// queue is too long.
    ///
    /// ```
    /// assert_eq!(tower_hystrix::SemaphoreBulkheadLayer::adaptive().limit(), 10_000);
    /// ```
    pub fn adaptive() -> Self {
        let layer = Self::new(1);
        let built_in = Resolved::new(Section::Command, []);
        layer.permits.adapt(None, &built_in);
        layer
    }

    pub(crate) fn of(permits: Arc<Permits>) -> Self {
        Self {
            permits,
            max_wait: None,
        }
    }

    /// Lets a call wait up to `max_wait` for a permit. By default it is rejected at once.
    ///
    /// Calls are admitted by [`Priority`](crate::Priority), and then in order of arrival. A call is
    /// rejected if 10,000 are ahead of it. The wait counts toward a timeout around this layer, and
    /// a call that would have too little of that time left is rejected.
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self {
            max_wait: Some(max_wait.into()),
            ..self
        }
    }

    /// Lets the limit follow latency within `bounds`, from the number that the layer was made with
    /// or the nearest bound.
    ///
    /// It is the limit of [`adaptive`](Self::adaptive), which goes to the upper bound while there is
    /// no overload. The layer that it returns has a new limit, which earlier clones do not share.
    ///
    /// ```
    /// use tower_hystrix::SemaphoreBulkheadLayer;
    ///
    /// let bulkhead = SemaphoreBulkheadLayer::new(10).adaptive_limit(1..=500)?;
    /// assert_eq!(bulkhead.limit(), 10);
    /// # Ok::<_, tower_hystrix::InvalidSetting>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `bounds` is empty, begins at zero or ends past `i32::MAX`.
    pub fn adaptive_limit(self, bounds: RangeInclusive<usize>) -> Result<Self, InvalidSetting> {
        let mut code = Assignments::default();
        code.set(&table::ADAPTIVE_MIN, *bounds.start());
        code.set(&table::ADAPTIVE_MAX, *bounds.end());
        let settings = Resolved::from_code(Section::Command, "SemaphoreBulkheadLayer", &code)?;
        let permits = Arc::new(Permits::bare(self.limit()));
        permits.adapt(Some(self.limit()), &settings);
        Ok(Self { permits, ..self })
    }

    /// How many calls it admits at once now.
    pub fn limit(&self) -> usize {
        self.permits.limit()
    }

    /// How many calls hold a permit now.
    pub fn in_use(&self) -> usize {
        self.permits.in_use()
    }
}

impl<S: Clone> Layer<S> for SemaphoreBulkheadLayer {
    type Service = SemaphoreBulkhead<S>;

    fn layer(&self, inner: S) -> Self::Service {
        SemaphoreBulkhead {
            inner,
            bulkhead: self.clone(),
        }
    }
}
