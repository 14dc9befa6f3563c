use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{health::Outcome, machine::Pass, shared::Shared};
use crate::{
    Error,
    context::{Deadline, Marker, Parts, Transfer},
    metrics::Event,
    support::{Dispatch, Lease, Nanos, Spare, Striped, Timestamp, opaque_debug, watch_for_panic},
};

thread_local!(static SPARE: Spare<Shared> = const { Spare::new(None) });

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
    pub(super) fn start(breaker: &Striped<Shared>, service: &mut S, request: Req) -> Self {
        let pass = match breaker.admit() {
            Ok(pass) => pass,
            Err(error) => {
                return Self {
                    call: Dispatch::failed(error),
                    ticket: Ticket::VOID,
                };
            }
        };
        let is_timed =
            Deadline::current().is_set() || breaker.slow_call_duration.get() > Nanos::ZERO;
        let started = if is_timed {
            Timestamp::now()
        } else {
            Timestamp::NEVER
        };
        let mut ticket = Ticket {
            breaker: Some(breaker.lease_from(&SPARE)),
            _handle: breaker.has_subscribers().then(|| breaker.clone()),
            admission: Admission { pass, started },
        };
        let call = watch_for_panic!(Dispatch::start(service, request), ticket.record_panic());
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
        match watch_for_panic!(this.call.poll(cx), this.ticket.record_panic()) {
            Poll::Ready(Ok(response)) => {
                this.ticket.record_success();
                Poll::Ready(Ok(response))
            }
            Poll::Ready(Err(error)) => Poll::Ready(Err(this.ticket.record_error(error))),
            Poll::Pending => {
                // Behind a `Buffer`, `call` could not see the timeout around it. A command's call
                // may be a batch, which is ended by timeouts that it never runs under.
                let may_expire =
                    Deadline::current().is_set() || Marker::current().has_entered(Parts::GUARDS);
                if this.ticket.admission.started == Timestamp::NEVER && may_expire {
                    this.ticket.admission.started = Timestamp::now();
                }
                Poll::Pending
            }
        }
    }
}

/// An admitted call's duty to report to the breaker exactly once, however it ends.
///
/// What is not inlined takes it by value, so that a healthy call can keep it in registers.
struct Ticket {
    /// Taken by the report.
    breaker: Option<Lease<Shared>>,
    /// Subscriptions end with the last handle, and this call may yet change the state.
    _handle: Option<Striped<Shared>>,
    admission: Admission,
}

#[derive(Clone, Copy)]
struct Admission {
    pass: Pass,
    /// `NEVER` unless a timeout outside or the slow-call rule needs it: the clock is not cheap.
    started: Timestamp,
}

impl Ticket {
    const VOID: Self = Self {
        breaker: None,
        _handle: None,
        admission: Admission {
            pass: Pass(0),
            started: Timestamp::NEVER,
        },
    };

    #[inline(always)]
    fn record_success(&mut self) {
        let Some(breaker) = self.breaker.take() else {
            return;
        };
        let Admission { pass, started } = self.admission;
        if started == Timestamp::NEVER {
            breaker.record_success(None, pass, breaker.stripe());
            breaker.give_back(&SPARE);
        } else {
            let now = Timestamp::now();
            self.admission
                .record(breaker, now, Event::of_ended(started, now, None));
        }
    }

    #[cold]
    fn record_error(&mut self, error: Error) -> Error {
        let Some(breaker) = self.breaker.take() else {
            return error;
        };
        let now = Timestamp::now();
        let event = match self.admission.started {
            Timestamp::NEVER => Event::of(&error),
            started => Event::of_ended(started, now, Some(&error)),
        };
        let error = error.named(&breaker.name);
        self.admission.record(breaker, now, event);
        error
    }

    #[inline(always)]
    fn record_panic(&mut self) {
        if let Some(breaker) = self.breaker.take() {
            self.admission
                .record(breaker, Timestamp::now(), Event::Failure);
        }
    }
}

impl Drop for Ticket {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(breaker) = self.breaker.take() {
            self.admission.record_drop(breaker);
        }
    }
}

impl Admission {
    #[cold]
    fn record_drop(self, breaker: Lease<Shared>) {
        self.record(breaker, Timestamp::now(), Event::of_dropped(self.started));
    }

    fn record(self, breaker: Lease<Shared>, now: Timestamp, event: Event) {
        let threshold = breaker.slow_call_duration.get();
        let slow = threshold > Nanos::ZERO && {
            let since = Transfer::current().map_or(self.started, |transfer| {
                transfer.dependencys_turn(self.started)
            });
            now - since >= threshold
        };
        match event.into() {
            Outcome::Success if !slow => {
                breaker.record_success(Some(now), self.pass, breaker.stripe())
            }
            outcome => breaker.record(now, self.pass, outcome, slow),
        }
        breaker.give_back(&SPARE);
    }
}
