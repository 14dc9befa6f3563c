use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{Fallback, Recovery, Standby, Strategy, service::Shared};
use crate::{call::Dispatch, context::Delivery, error::Error, support::opaque_debug};

pin_project! {
    /// The future of a [`Fallback`](super::Fallback) service.
    pub struct FallbackFuture<S, F, Req>
    where
        S: Service<Req>,
        F: Strategy<Req, S::Response>,
    {
        #[pin]
        call: Dispatch<S, Req>,
        // Boxed, so that healthy calls do not carry its size.
        recovery: Option<Pin<Box<Recovery<F::Future>>>>,
        kept: Option<F::Kept>,
        is_write: bool,
        standby: Standby,
        shared: Arc<Shared<F>>,
    }
}

opaque_debug!(FallbackFuture<S, F, Req> where S: Service<Req>, F: Strategy<Req, S::Response>);

impl<S, F, Req> FallbackFuture<S, F, Req>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
    F: Strategy<Req, S::Response>,
{
    #[inline]
    pub(super) fn start(fallback: &mut Fallback<S, F>, request: Req) -> Self {
        let Fallback {
            inner,
            shared,
            command,
        } = fallback;
        let kept = shared.strategy.keep(&request);
        let (shared, mut standby) = (shared.clone(), Standby::new(*command));
        let context = standby.enter(&shared.limits, F::needs_time(&kept));
        let delivery = F::delivery(&kept).map(Delivery::enter);
        let call = Dispatch::start(inner, request);
        drop((delivery, context));
        Self {
            call,
            recovery: None,
            is_write: F::delivery(&kept).is_some_and(Delivery::is_write),
            kept: Some(kept),
            standby,
            shared,
        }
    }
}

impl<S, F, Req> Future for FallbackFuture<S, F, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
    F: Strategy<Req, S::Response>,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if this.recovery.is_none() {
            let needs_time = this.kept.as_ref().is_some_and(F::needs_time);
            let context = this.standby.enter(&this.shared.limits, needs_time);
            let delivery = this.kept.as_ref().and_then(F::delivery);
            let delivery = delivery.map(Delivery::enter);
            let result = ready!(this.call.as_mut().poll(cx));
            drop((delivery, context));
            let kept = this.kept.take().expect("polled after completion");
            let Shared { strategy, limits } = &**this.shared;
            let error = match result {
                Ok(response) => {
                    strategy.observe(kept, &response, limits);
                    return Poll::Ready(Ok(response));
                }
                Err(error) => error,
            };
            // Whatever the failed call still holds is freed before the fallback starts.
            this.call.end();
            let recovery = Recovery::start(limits, error, F::IS_ASYNC, |error| {
                strategy.answer(error, kept, limits)
            })?;
            *this.recovery = Some(Box::pin(recovery));
        }
        let result = ready!(this.recovery.as_mut().expect("set above").as_mut().poll(cx));
        *this.recovery = None;
        Poll::Ready(result.map_err(|error| match error.fallback_error() {
            // The fallback may have carried out the write, so its caller must not hear "refused".
            Some(second) if *this.is_write && !error.was_sent() && second.was_sent() => {
                second.clone()
            }
            _ => error,
        }))
    }
}
