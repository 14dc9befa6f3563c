//! The forms that a fallback can take.

use std::{
    future::{Ready, ready},
    sync::Mutex,
};

use futures_util::future::{Either, ErrInto, TryFutureExt};
use tower::{BoxError, Service, ServiceExt, util::Oneshot};

use super::{Limits, SpareRequest};
use crate::{
    context::Delivery,
    error::Error,
    support::{copy::try_copy, opaque_debug, sync::lock},
};

/// How a fallback answers a `Req` with a `Res`.
///
/// Use it in bounds. Only this crate implements it.
///
/// ```
/// use tower_hystrix::{Command, FallbackLayer, fallback::Strategy};
///
/// fn for_names<F: Strategy<u32, String>>(users: &Command, spare: FallbackLayer<F>) -> FallbackLayer<F> {
///     users.fallback_layer(spare)
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "this fallback cannot answer a `{Req}` with a `{Res}`",
    note = "a fallback must give the response type of the service that it wraps",
    note = "a constant must be `Clone`, and the closure given to `keep` must take `&{Req}`"
)]
pub trait Strategy<Req, Res> {
    /// What it keeps of the request while the call runs.
    type Kept;
    /// The future of its answer.
    type Future: Future<Output = Result<Res, BoxError>>;
    /// Whether it can wait, and so needs a permit and a timeout.
    #[doc(hidden)]
    const IS_ASYNC: bool;

    #[doc(hidden)]
    fn keep(&self, request: &Req) -> Self::Kept;

    /// Whether it would have work to do if the call timed out.
    #[doc(hidden)]
    #[inline]
    fn needs_time(_kept: &Self::Kept) -> bool {
        Self::IS_ASYNC
    }

    /// The record to keep open around the call, if it must know whether a write was sent.
    #[doc(hidden)]
    #[inline]
    fn delivery(_kept: &Self::Kept) -> Option<&Delivery> {
        None
    }

    /// Giving a clone of `error` back declines.
    #[doc(hidden)]
    fn answer(&self, error: &Error, kept: Self::Kept, limits: &Limits) -> Self::Future;

    /// Sees each response that needed no fallback.
    #[doc(hidden)]
    #[inline]
    fn observe(&self, _kept: Self::Kept, _response: &Res, _limits: &Limits) {}
}

/// What [`FallbackLayer::value`](crate::FallbackLayer::value) was given.
#[derive(Debug)]
pub struct ValueFallback<T>(pub(super) T);

impl<Req, Res: Clone> Strategy<Req, Res> for ValueFallback<Res> {
    type Kept = ();
    type Future = Ready<Result<Res, BoxError>>;
    const IS_ASYNC: bool = false;

    #[inline]
    fn keep(&self, _: &Req) {}

    fn answer(&self, _: &Error, (): (), _: &Limits) -> Self::Future {
        ready(
            try_copy(&self.0)
                .ok_or_else(|| "a constant response cannot have a streaming body".into()),
        )
    }
}

/// Stands where a fallback keeps nothing of the request.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KeepNothing;

/// What [`FallbackLayer::with`](crate::FallbackLayer::with) was given.
pub struct FnFallback<F, K = KeepNothing> {
    pub(super) answer: F,
    pub(super) keep: K,
}

/// What [`FallbackLayer::with_async`](crate::FallbackLayer::with_async) was given.
pub struct AsyncFnFallback<F, K = KeepNothing> {
    pub(super) answer: F,
    pub(super) keep: K,
}

/// What [`FallbackLayer::service`](crate::FallbackLayer::service) was given.
pub struct ServiceFallback<S, K = KeepNothing> {
    /// Locked only to be cloned, so that the service need not be `Sync`.
    pub(super) service: Mutex<S>,
    pub(super) keep: K,
}

opaque_debug!(FnFallback<F, K>);
opaque_debug!(AsyncFnFallback<F, K>);
opaque_debug!(ServiceFallback<S, K>);

impl<Req, Res, F> Strategy<Req, Res> for FnFallback<F>
where
    F: Fn(Error) -> Result<Res, BoxError>,
{
    type Kept = ();
    type Future = Ready<Result<Res, BoxError>>;
    const IS_ASYNC: bool = false;

    #[inline]
    fn keep(&self, _: &Req) {}

    fn answer(&self, error: &Error, (): (), _: &Limits) -> Self::Future {
        ready((self.answer)(error.clone()))
    }
}

impl<Req, Res, F, K, Kept> Strategy<Req, Res> for FnFallback<F, K>
where
    K: Fn(&Req) -> Kept,
    F: Fn(Error, Kept) -> Result<Res, BoxError>,
{
    type Kept = Kept;
    type Future = Ready<Result<Res, BoxError>>;
    const IS_ASYNC: bool = false;

    fn keep(&self, request: &Req) -> Kept {
        (self.keep)(request)
    }

    fn answer(&self, error: &Error, kept: Kept, _: &Limits) -> Self::Future {
        ready((self.answer)(error.clone(), kept))
    }
}

impl<Req, Res, F, Fut> Strategy<Req, Res> for AsyncFnFallback<F>
where
    F: Fn(Error) -> Fut,
    Fut: Future<Output = Result<Res, BoxError>>,
{
    type Kept = ();
    type Future = Fut;
    const IS_ASYNC: bool = true;

    fn keep(&self, _: &Req) {}

    fn answer(&self, error: &Error, (): (), _: &Limits) -> Fut {
        (self.answer)(error.clone())
    }
}

impl<Req, Res, F, Fut, K, Kept> Strategy<Req, Res> for AsyncFnFallback<F, K>
where
    K: Fn(&Req) -> Kept,
    F: Fn(Error, Kept) -> Fut,
    Fut: Future<Output = Result<Res, BoxError>>,
{
    type Kept = Kept;
    type Future = Fut;
    const IS_ASYNC: bool = true;

    fn keep(&self, request: &Req) -> Kept {
        (self.keep)(request)
    }

    fn answer(&self, error: &Error, kept: Kept, _: &Limits) -> Fut {
        (self.answer)(error.clone(), kept)
    }
}

type ServiceCall<S, Req> = ErrInto<Oneshot<S, Req>, BoxError>;

impl<S: Clone, K> ServiceFallback<S, K> {
    fn call<Req>(&self, request: Req) -> ServiceCall<S, Req>
    where
        S: Service<Req, Error: Into<BoxError>>,
    {
        let service = lock(&self.service).clone();
        service.oneshot(request).err_into()
    }
}

impl<Req: Clone + 'static, S> Strategy<Req, S::Response> for ServiceFallback<S>
where
    S: Service<Req, Error: Into<BoxError>> + Clone,
{
    type Kept = Option<SpareRequest<Req>>;
    type Future = Either<ServiceCall<S, Req>, Ready<Result<S::Response, BoxError>>>;
    const IS_ASYNC: bool = true;

    fn keep(&self, request: &Req) -> Self::Kept {
        SpareRequest::of(request)
    }

    fn needs_time(spare: &Self::Kept) -> bool {
        spare.as_ref().is_some_and(SpareRequest::outlasts_timeout)
    }

    fn delivery(spare: &Self::Kept) -> Option<&Delivery> {
        spare.as_ref()?.delivery()
    }

    fn answer(&self, error: &Error, spare: Self::Kept, _: &Limits) -> Self::Future {
        let write = <Self as Strategy<Req, _>>::delivery(&spare).filter(|it| it.is_write());
        let is_idempotent = write.map(Delivery::is_idempotent);
        // The service may have no adapter that would tell the fallbacks further out of the write.
        let may_send = |_: &Req| {
            (Delivery::current().zip(is_idempotent))
                .is_none_or(|(outer, is_idempotent)| outer.begin_attempt(is_idempotent))
        };
        match spare.and_then(|spare| spare.take(error)).filter(may_send) {
            Some(request) => Either::Left(self.call(request)),
            None => Either::Right(ready(Err(error.clone().into()))),
        }
    }
}

impl<Req, S, K, Kept> Strategy<Req, S::Response> for ServiceFallback<S, K>
where
    K: Fn(&Req) -> Kept,
    S: Service<Kept, Error: Into<BoxError>> + Clone,
{
    type Kept = Kept;
    type Future = ServiceCall<S, Kept>;
    const IS_ASYNC: bool = true;

    fn keep(&self, request: &Req) -> Kept {
        (self.keep)(request)
    }

    fn answer(&self, _: &Error, kept: Kept, _: &Limits) -> Self::Future {
        self.call(kept)
    }
}
