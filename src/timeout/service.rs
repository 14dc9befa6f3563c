use std::time::Duration;

use tower::{BoxError, Service};

use crate::{
    call::{Dispatch, Guarded, TimeLimit},
    error::{Error, Knob},
    support::{Sealed, always_ready, opaque_debug, opaque_future, wraps_service},
};

/// The service that [`TimeoutLayer`](crate::TimeoutLayer) makes.
#[derive(Clone, Debug)]
pub struct Timeout<S, T = Duration> {
    inner: S,
    timeout: T,
}

wraps_service!(Timeout<S, T>, inner);

impl<S, T> Timeout<S, T> {
    pub(super) fn new(inner: S, timeout: T) -> Self {
        Self { inner, timeout }
    }
}

impl<S, T, Req> Service<Req> for Timeout<S, T>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
    T: ChooseTimeout<Req>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = TimeoutFuture<S, Req>;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let limit = TimeLimit {
            timeout: self.timeout.choose(&request).into(),
            knob: &Knob::Code("TimeoutLayer"),
            needs_time_to_start: true,
        };
        let inner = Guarded::start(limit, |when| Dispatch::on(when, &mut self.inner, request));
        TimeoutFuture { inner }
    }
}

opaque_future! {
    /// The future of a [`Timeout`] service.
    // Its timer is never `Unpin`. Saying so spares the compiler a search of every nested future,
    // which in a release build can pass its recursion limit.
    #[project(!Unpin)]
    pub struct TimeoutFuture<S, Req>(Guarded<TimeLimit, Dispatch<S, Req>>);
}

/// Where a call's timeout comes from: a [`Duration`], or a [`PerRequest`] closure.
///
/// Use it in bounds. Only this crate implements it.
#[diagnostic::on_unimplemented(
    message = "the closure given to `TimeoutLayer::per_request` does not take `&{Req}`",
    note = "it must take a reference to the request of the service that the layer wraps"
)]
pub trait ChooseTimeout<Req>: Sealed {
    #[doc(hidden)]
    fn choose(&self, request: &Req) -> Duration;
}

impl Sealed for Duration {}

impl<Req> ChooseTimeout<Req> for Duration {
    #[inline]
    fn choose(&self, _: &Req) -> Duration {
        *self
    }
}

/// The closure given to [`TimeoutLayer::per_request`](crate::TimeoutLayer::per_request).
#[derive(Clone, Copy)]
pub struct PerRequest<F>(pub(super) F);

opaque_debug!(PerRequest<F>);

impl<F> Sealed for PerRequest<F> {}

impl<Req, F: Fn(&Req) -> Duration> ChooseTimeout<Req> for PerRequest<F> {
    fn choose(&self, request: &Req) -> Duration {
        (self.0)(request)
    }
}
