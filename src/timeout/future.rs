use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use crate::{
    call::{Dispatch, Timer},
    error::{Error, Knob},
    support::{Nanos, opaque_debug},
};

pin_project! {
    /// The future of a [`Timeout`](super::Timeout) service.
    // Its timer is never `Unpin`. Saying so spares the compiler a search of every nested future,
    // which in a release build can pass its recursion limit.
    #[project(!Unpin)]
    pub struct TimeoutFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        call: Dispatch<S, Req>,
        #[pin]
        timer: Timer,
    }
}

opaque_debug!(TimeoutFuture<S, Req> where S: Service<Req>);

impl<S, Req> TimeoutFuture<S, Req>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    #[inline]
    pub(super) fn start(
        timeout: Nanos,
        knob: &'static Knob,
        service: &mut S,
        request: Req,
    ) -> Self {
        let timer = Timer::start(timeout, knob);
        let call = match timer.before_call() {
            Ok(_context) => Dispatch::start(service, request),
            Err(error) => Dispatch::failed(error),
        };
        timer.after_call();
        Self { call, timer }
    }
}

impl<S, Req> Future for TimeoutFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let result = ready!(this.timer.poll(
            cx,
            #[inline]
            |cx| this.call.as_mut().poll(cx)
        ));
        if result.is_err() {
            this.call.end();
        }
        Poll::Ready(result)
    }
}
