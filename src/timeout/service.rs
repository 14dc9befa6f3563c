use std::time::Duration;

use tower::{BoxError, Service};

use super::TimeoutFuture;
use crate::{
    error::{Error, Knob},
    support::{Nanos, always_ready, opaque_debug, wraps_service},
};

/// The service that [`TimeoutLayer`](crate::TimeoutLayer) makes.
#[derive(Clone, Debug)]
pub struct Timeout<S, T = Duration> {
    pub(crate) inner: S,
    timeout: T,
}

wraps_service!(Timeout<S, T>, inner);

impl<S, T> Timeout<S, T> {
    pub(crate) fn new(inner: S, timeout: T) -> Self {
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
        let timeout = self.timeout.choose(&request);
        TimeoutFuture::start(timeout, T::KNOB, &mut self.inner, request)
    }
}

/// Where a call's timeout comes from: a [`Duration`], or a [`PerRequest`] closure.
///
/// Use it in bounds. Only this crate implements it.
#[diagnostic::on_unimplemented(
    message = "the closure given to `TimeoutLayer::per_request` does not take `&{Req}`",
    note = "it must take a reference to the request of the service that the layer wraps"
)]
pub trait ChooseTimeout<Req> {
    #[doc(hidden)]
    const KNOB: &'static Knob = &Knob::Code("TimeoutLayer");

    #[doc(hidden)]
    fn choose(&self, request: &Req) -> Nanos;
}

impl<Req> ChooseTimeout<Req> for Duration {
    #[inline]
    fn choose(&self, _: &Req) -> Nanos {
        (*self).into()
    }
}

/// The closure given to [`TimeoutLayer::per_request`](crate::TimeoutLayer::per_request).
#[derive(Clone, Copy)]
pub struct PerRequest<F>(pub(super) F);

opaque_debug!(PerRequest<F>);

impl<Req, F: Fn(&Req) -> Duration> ChooseTimeout<Req> for PerRequest<F> {
    fn choose(&self, request: &Req) -> Nanos {
        (self.0)(request).into()
    }
}
