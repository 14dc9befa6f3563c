use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{shared::Shared, ticket::Ticket};
use crate::{
    call::{Dispatch, Watch},
    error::Error,
    support::{opaque_debug, watch_for_panic},
};

pin_project! {
    /// The future of a [`CircuitBreakerService`](crate::types::CircuitBreakerService).
    pub struct CircuitBreakerFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        call: Dispatch<S, Req>,
        ticket: Ticket,
    }
}

opaque_debug!(CircuitBreakerFuture<S, Req> where S: Service<Req>);

impl<S, Req> CircuitBreakerFuture<S, Req>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    #[inline(always)]
    pub(super) fn start(breaker: &Arc<Shared>, service: &mut S, request: Req) -> Self {
        let pass = match breaker.admit() {
            Ok(pass) => pass,
            Err(error) => {
                return Self {
                    call: Dispatch::failed(error),
                    ticket: Ticket::VOID,
                };
            }
        };
        let started = breaker.start_if_timing_slow_calls();
        Watch::before_call();
        let call = watch_for_panic!(
            Dispatch::start(service, request),
            breaker.record_panic(pass)
        );
        let ticket = Ticket::new(breaker.clone(), pass, Watch::after_call(started));
        Self { call, ticket }
    }
}

impl<S, Req> Future for CircuitBreakerFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        Watch::before_poll();
        let progress = watch_for_panic!(this.call.poll(cx), this.ticket.record_panic());
        this.ticket.watch.after_poll();
        match progress {
            Poll::Ready(Ok(response)) => {
                this.ticket.record_success();
                Poll::Ready(Ok(response))
            }
            Poll::Ready(Err(error)) => Poll::Ready(Err(this.ticket.record_error(error))),
            Poll::Pending => {
                this.ticket.record_waiting();
                Poll::Pending
            }
        }
    }
}
