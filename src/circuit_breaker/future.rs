use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{
    CircuitBreaker,
    ticket::{Hold, Ticket},
};
use crate::{
    call::{Dispatch, Watch},
    error::Error,
    support::{Timestamp, opaque_debug, watch_for_panic},
};

pin_project! {
    /// The future of a [`CircuitBreakerService`](super::CircuitBreakerService).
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
    #[inline]
    pub(super) fn start(handle: &CircuitBreaker, service: &mut S, request: Req) -> Self {
        let breaker = handle.shared();
        let generation = match breaker.admit() {
            Ok(generation) => generation,
            Err(error) => {
                return Self {
                    call: Dispatch::failed(error),
                    ticket: Ticket::VOID,
                };
            }
        };
        // Only the slow-call rule needs the time that `Service::call` itself takes.
        let started = breaker.times_slow_calls().then(Timestamp::now);
        let hold = Hold::of(handle);
        Watch::before_call();
        let call = watch_for_panic!(
            Dispatch::start(service, request),
            breaker.record_panic(generation)
        );
        let ticket = Ticket::new(hold, generation, Watch::after_call(started));
        Self { call, ticket }
    }
}

impl<S, Req> Future for CircuitBreakerFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.ticket.watch.before_poll();
        let mut progress = watch_for_panic!(this.call.poll(cx), this.ticket.record_panic());
        this.ticket.watch.after_poll();
        match &mut progress {
            Poll::Ready(Ok(_)) => this.ticket.record_success(),
            Poll::Ready(Err(error)) => error.replace_with(|error| this.ticket.record_error(error)),
            Poll::Pending => this.ticket.record_waiting(),
        }
        progress
    }
}
