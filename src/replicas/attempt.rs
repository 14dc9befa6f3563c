//! One attempt at one replica, under that replica's breaker and limit.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{TryFutureExt, future::MapErr};
use tower::{BoxError, Service};

use super::replica::{ATTEMPTS, Experience, FAILURES, Replica, Trial};
use crate::{
    call::{Call, Dispatch, End, Guard, Guarded},
    circuit_breaker::BreakerTicket,
    error::Error,
    judge::{Ending, ErrorKind, History, Lesson, Verdict},
    semaphore::Permit,
    support::Timestamp,
};

pub(super) type ReplicaAttempt<S, Req> = Guarded<ReplicaGuard, Dispatch<Connection<S>, Req>>;

impl<S, Req> ReplicaAttempt<S, Req>
where
    S: Service<Req, Error: Into<BoxError> + 'static>,
{
    /// Gives the response and the time at which it came. `is_good` tells whether a response speaks
    /// well of its replica.
    #[inline]
    pub(super) fn poll_answer(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        is_good: fn(&S::Response) -> bool,
    ) -> Poll<Result<(S::Response, Timestamp), Error>> {
        let response = ready!(self.as_mut().poll(cx))?;
        let (guard, _, call) = self.account();
        match is_good(&response) {
            true => guard.learn(Experience::Good, call),
            false => guard.learn(Experience::Bad, call),
        }
        Poll::Ready(Ok((response, call.ended())))
    }

    /// Notes that another attempt has answered, so that dropping this one blames nobody.
    pub(super) fn excuse(self: Pin<&mut Self>) {
        self.account().1.is_excused = true;
    }
}

/// A replica's service, whose errors tell whether the request may have been sent.
#[derive(Clone)]
pub(super) struct Connection<S> {
    /// The service, or the error from making it.
    pub(super) service: Result<S, Error>,
    /// The service is an adapter's, and has proof for what its errors say. Any other may have acted
    /// before it failed, whatever its error.
    pub(super) knows_what_was_sent: bool,
}

impl<S, Req> Service<Req> for Connection<S>
where
    S: Service<Req, Error: Into<BoxError> + 'static>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = MapErr<S::Future, fn(S::Error) -> Error>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let readiness = match &mut self.service {
            Ok(service) => service.poll_ready(cx).map_err(Error::flatten),
            Err(error) => Poll::Ready(Err(error.clone())),
        };
        readiness.map_err(|error| error.sent(false))
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let convert: fn(S::Error) -> Error = match self.knows_what_was_sent {
            true => Error::flatten,
            false => |error| Error::flatten(error).sent(true),
        };
        let service = self.service.as_mut().expect("it was ready");
        service.call(request).map_err(convert)
    }
}

/// The guard of one attempt. It refuses nothing: a replica that is full or open is picked only if
/// no other is better.
pub(super) struct ReplicaGuard {
    pub(super) replica: Arc<Replica>,
    pub(super) trial: Option<Trial>,
}

#[derive(Default)]
pub(super) struct ReplicaHoldings {
    ticket: BreakerTicket,
    permit: Permit,
    is_excused: bool,
}

impl ReplicaGuard {
    #[inline]
    fn learn(&self, experience: Experience, call: &mut Call) {
        let now = call.ended();
        (self.replica).learn(experience, call.dependencys_time(now), self.trial);
    }
}

impl Guard for ReplicaGuard {
    type Held = ReplicaHoldings;
    type Timer = ();

    #[inline]
    fn poll_admit(
        &self,
        held: &mut ReplicaHoldings,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let replica = &*self.replica;
        replica.counts.add(call.started(), ATTEMPTS, 1);
        // An attempt that the breaker would refuse goes ahead, and teaches it nothing.
        let _ = replica.breaker.poll_admit(&mut held.ticket, call, cx);
        held.permit = Permit::regardless(&replica.permits, call);
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn on_pending(&self, held: &mut ReplicaHoldings, call: &mut Call) -> Result<(), Error> {
        // The command limits uploads. The permit is told only so that it does not time one.
        let _ = held.permit.on_pending(&self.replica.permits, call);
        self.replica.breaker.on_pending(&mut held.ticket, call)
    }

    fn history(&self) -> Option<History> {
        self.replica.breaker.history()
    }

    #[inline]
    fn settle(&self, held: &mut ReplicaHoldings, call: &mut Call, end: &mut End) {
        let replica = &*self.replica;
        // The replica's breaker adds notes to the error. It gets a copy, so that the command judges the
        // original.
        let mut own = End {
            verdict: end.verdict,
            error: end.error.clone(),
        };
        if held.is_excused {
            own.verdict = Verdict {
                kind: Some(ErrorKind::BadRequest),
                lesson: Lesson::Nothing,
            };
            own.error = Some(Error::bad_request("another attempt has answered"));
        }
        held.permit.settle(&replica.permits, call, &own);
        replica.breaker.settle(&mut held.ticket, call, &mut own);
        if end.is_success() {
            return;
        }
        let is_blamed = own.verdict.lesson.is_error();
        if is_blamed {
            replica.counts.add(call.ended(), FAILURES, 1);
        }
        let is_answer = match end.error.as_ref().map(Error::ending) {
            None => end.is_panic(),
            Some(ending) => ending != Ending::CallersDeadline,
        };
        match is_answer {
            true => self.learn(Experience::Bad, call),
            false => self.learn(Experience::Unanswered { is_blamed }, call),
        }
    }
}
