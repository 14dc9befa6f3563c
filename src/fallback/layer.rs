use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tower::BoxError;
use tower_layer::Layer;

use super::{
    AsyncFnFallback, Fallback, FnFallback, KeepNothing, Limits, ServiceFallback, ValueFallback,
    service::Bound,
};
use crate::{
    error::Error,
    support::{debug_fields, opaque_debug, refuse_zero},
};

/// Answers in place of a call that failed, timed out or was refused. Bad requests get no fallback.
///
/// A fallback declines by returning the error that it was given. If it fails with another, the
/// caller still gets the original, with the fallback's as its
/// [`fallback_error`](Error::fallback_error). Only a bad request, such as a missing row, reaches the
/// caller in place of the original.
///
/// It belongs outside the breaker, which must see the errors. To count in a
/// [`Command`](crate::Command)'s metrics and follow its settings, give it to
/// [`CommandLayer::fallback`](crate::CommandLayer::fallback).
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{Error, FallbackLayer};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let names = ServiceBuilder::new()
///     .layer(FallbackLayer::keep(|id: &u32| *id).with(|_error, id| Ok(format!("user {id}"))))
///     .service_fn(|_id: u32| async { Err::<String, _>("down") });
/// assert_eq!(names.oneshot(7).await?, "user 7");
/// # Ok(()) }
/// ```
pub struct FallbackLayer<F> {
    bound: Arc<Bound<F>>,
}

impl FallbackLayer<()> {
    /// Answers with a clone of `response`.
    pub fn value<Res: Clone>(response: Res) -> FallbackLayer<ValueFallback<Res>> {
        FallbackLayer::of(ValueFallback(response))
    }

    /// Answers from a closure, which runs on the caller's task and must not block.
    pub fn with<F, Res>(answer: F) -> FallbackLayer<FnFallback<F>>
    where
        F: Fn(Error) -> Result<Res, BoxError>,
    {
        FallbackLayer::of(FnFallback {
            answer,
            keep: KeepNothing,
        })
    }

    /// Answers from an async closure, within a [limit](FallbackLayer::max_concurrent_requests) and
    /// a [timeout](FallbackLayer::timeout) of its own.
    pub fn with_async<F, Fut, Res>(answer: F) -> FallbackLayer<AsyncFnFallback<F>>
    where
        F: Fn(Error) -> Fut,
        Fut: Future<Output = Result<Res, BoxError>>,
    {
        FallbackLayer::of(AsyncFnFallback {
            answer,
            keep: KeepNothing,
        })
    }

    /// Sends a clone of the request to another service, under the limits of an async fallback. It
    /// declines a request whose body is a stream, and a call that may have sent a request that is
    /// not idempotent, such as a POST or any gRPC call.
    pub fn service<S: Clone>(service: S) -> FallbackLayer<ServiceFallback<S>> {
        FallbackLayer::of(ServiceFallback {
            service: Mutex::new(service),
            keep: KeepNothing,
        })
    }

    /// Starts a fallback that needs something of the request. `keep` takes that before every call.
    pub fn keep<K, Req, Kept>(keep: K) -> Keep<K, Kept>
    where
        K: Fn(&Req) -> Kept,
    {
        Keep {
            keep,
            kept: std::marker::PhantomData,
        }
    }
}

impl<F> FallbackLayer<F> {
    pub(crate) fn of(strategy: F) -> Self {
        Self {
            bound: Arc::new(Bound {
                strategy: Arc::new(strategy),
                limits: Limits::default(),
            }),
        }
    }

    /// The same fallback, under a command's settings and permits.
    pub(crate) fn bind(&self, command: &Limits) -> Self {
        self.with_limits(self.bound.limits.under(command))
    }

    /// The same limits, for a strategy that is made from this one.
    #[cfg(feature = "last-good")]
    pub(super) fn map_strategy(self, map: impl FnOnce(&F) -> F) -> Self {
        Self {
            bound: Arc::new(Bound {
                strategy: Arc::new(map(&self.bound.strategy)),
                limits: self.bound.limits.clone(),
            }),
        }
    }

    pub(super) fn set(self, change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = self.bound.limits.clone();
        change(&mut limits);
        self.with_limits(limits)
    }

    fn with_limits(&self, limits: Limits) -> Self {
        Self {
            bound: Arc::new(Bound {
                strategy: self.bound.strategy.clone(),
                limits,
            }),
        }
    }

    /// How many async fallbacks may run at once: 10 by default. A command's own setting outranks it.
    ///
    /// Earlier clones of the layer do not share this limit, unless they belong to the same command.
    ///
    /// # Panics
    ///
    /// If `limit` is zero.
    #[must_use]
    #[track_caller]
    pub fn max_concurrent_requests(self, limit: usize) -> Self {
        refuse_zero!(limit == 0, "FallbackLayer::max_concurrent_requests");
        self.set(|limits| limits.set_max_running(limit))
    }

    /// How long an async fallback may take: 5 s by default. A command's own setting outranks it.
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[must_use]
    #[track_caller]
    pub fn timeout(self, timeout: Duration) -> Self {
        refuse_zero!(timeout.is_zero(), "FallbackLayer::timeout");
        self.set(|limits| limits.own.timeout = Some(timeout))
    }
}

impl<F> Clone for FallbackLayer<F> {
    fn clone(&self) -> Self {
        Self {
            bound: self.bound.clone(),
        }
    }
}

debug_fields!(FallbackLayer<F>, |this| { limits: this.bound.limits });

impl<S: Clone, F> Layer<S> for FallbackLayer<F> {
    type Service = Fallback<S, F>;

    fn layer(&self, inner: S) -> Self::Service {
        Fallback {
            inner,
            bound: self.bound.clone(),
        }
    }
}

/// The first half of a fallback that uses part of the request, from [`FallbackLayer::keep`].
#[must_use]
pub struct Keep<K, Kept> {
    keep: K,
    kept: std::marker::PhantomData<fn() -> Kept>,
}

opaque_debug!(Keep<K, Kept>);

impl<K, Kept> Keep<K, Kept> {
    /// Like [`FallbackLayer::with`], and the closure also gets what was kept.
    pub fn with<F, Res>(self, answer: F) -> FallbackLayer<FnFallback<F, K>>
    where
        F: Fn(Error, Kept) -> Result<Res, BoxError>,
    {
        FallbackLayer::of(FnFallback {
            answer,
            keep: self.keep,
        })
    }

    /// Like [`FallbackLayer::with_async`], and the closure also gets what was kept.
    pub fn with_async<F, Fut, Res>(self, answer: F) -> FallbackLayer<AsyncFnFallback<F, K>>
    where
        F: Fn(Error, Kept) -> Fut,
        Fut: Future<Output = Result<Res, BoxError>>,
    {
        FallbackLayer::of(AsyncFnFallback {
            answer,
            keep: self.keep,
        })
    }

    /// Like [`FallbackLayer::service`], and the service's request is what was kept. That is always
    /// sent, so it is for you to know that it is safe to repeat.
    pub fn service<S: Clone>(self, service: S) -> FallbackLayer<ServiceFallback<S, K>> {
        FallbackLayer::of(ServiceFallback {
            service: Mutex::new(service),
            keep: self.keep,
        })
    }
}
