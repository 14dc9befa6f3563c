use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::{
    task::unconstrained,
    time::{Sleep, sleep_until},
};
use tower::{BoxError, Service};

use crate::{
    Error, ErrorKind,
    context::{Deadline, Transfer, judge_expiry_by, with_expired_deadline},
    error::Reason,
    settings::table,
    support::{Dispatch, Nanos, Timestamp, opaque_debug},
};

pin_project! {
    /// The future of a [`Timeout`](crate::types::Timeout) service.
    pub struct TimeoutFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        call: Dispatch<S, Req>,
        // Made at the first `Pending`: a call that is ready at once never needs a timer.
        #[pin]
        sleep: Option<Sleep>,
        allowance: Allowance,
    }

    impl<S, Req> PinnedDrop for TimeoutFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[inline(always)]
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            if this.sleep.is_some() {
                this.allowance.abandon(this.call);
            }
        }
    }
}

opaque_debug!(TimeoutFuture<S, Req> where S: Service<Req>);

impl<S, Req> TimeoutFuture<S, Req>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    #[inline(always)]
    pub(super) fn start(timeout: Nanos, service: &mut S, request: Req) -> Self {
        let started = Timestamp::now();
        let deadline = Deadline::starting(started, timeout);
        let allowance = Allowance {
            started,
            timeout,
            deadline,
        };
        let call = if deadline.at <= started {
            Dispatch::failed(allowance.error(None))
        } else {
            let _deadline = deadline.set();
            Dispatch::start(service, request)
        };
        Self {
            call,
            sleep: None,
            allowance,
        }
    }
}

impl<S, Req> Future for TimeoutFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let allowance = this.allowance;

        let is_due = this.sleep.as_ref().as_pin_ref().is_some_and(|sleep| {
            sleep.is_elapsed() || (allowance.is_inherited() && allowance.has_passed())
        });
        if !is_due {
            let deadline = allowance.deadline.set();
            let progress = this.call.as_mut().poll(cx);
            drop(deadline);
            if let Poll::Ready(result) = progress {
                this.sleep.set(None);
                return Poll::Ready(result.map_err(|error| allowance.review(error)));
            }
            if this.sleep.is_none() && allowance.deadline.is_set() {
                this.sleep
                    .set(Some(sleep_until(allowance.deadline.at.to_instant())));
            }
            let Some(sleep) = this.sleep.as_mut().as_pin_mut() else {
                return Poll::Pending;
            };
            // A call that uses up the task's budget must not starve its own timer.
            ready!(Pin::new(&mut unconstrained(sleep)).poll(cx));
        }
        this.sleep.set(None);
        allowance.expire(this.call, cx)
    }
}

/// The time that one call was given.
#[derive(Clone, Copy)]
struct Allowance {
    started: Timestamp,
    timeout: Nanos,
    deadline: Deadline,
}

impl Allowance {
    #[cold]
    fn expire<S, Req>(
        &mut self,
        mut call: Pin<&mut Dispatch<S, Req>>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<S::Response, Error>>
    where
        S: Service<Req>,
        S::Error: Into<BoxError> + 'static,
    {
        // One last poll, so that a timeout further in with the same deadline, and the fallback over
        // it, get to answer first.
        if let Poll::Ready(result) = self.deadline.enter(|| call.as_mut().poll(cx)) {
            return Poll::Ready(result.map_err(|error| self.review(error)));
        }
        let transfer = Transfer::current();
        if transfer.as_deref().is_some_and(Transfer::is_untimed) {
            self.deadline = Deadline::NONE;
            return Poll::Pending;
        }
        let error = self.error(transfer.as_deref());
        let expired = (error.kind() == ErrorKind::Timeout).then_some(self.deadline);
        with_expired_deadline(expired, || call.end());
        Poll::Ready(Err(error))
    }

    /// If a deadline further out is why the call is dropped, its own timeout decides the blame: for
    /// the layers inside, and then for the breaker and the metrics just outside.
    #[cold]
    fn abandon<S: Service<Req>, Req>(self, call: Pin<&mut Dispatch<S, Req>>) {
        if self.timeout != Nanos::FOREVER {
            judge_expiry_by(self.timeout);
            call.end();
            judge_expiry_by(self.timeout);
        }
    }

    #[inline]
    fn is_inherited(&self) -> bool {
        self.deadline.at < self.started + self.timeout
    }

    fn has_passed(&self) -> bool {
        Timestamp::now() >= self.deadline.at
    }

    /// The error for running out of time.
    #[cold]
    fn error(self, transfer: Option<&Transfer>) -> Error {
        let had = (self.deadline.at - self.started).into();
        let blamed = self.deadline.blames(self.started);
        if blamed
            && transfer.is_some_and(|transfer| {
                let turn = transfer.dependencys_turn(self.started);
                self.deadline.was_eaten_into(self.started, turn)
            })
        {
            return Error::new(ErrorKind::BadRequest, Reason::SlowUpload { after: had });
        }
        let reason = if self.is_inherited() {
            Reason::CallersDeadline { had }
        } else {
            let advice = transfer.and_then(Transfer::advice);
            Reason::TimedOut {
                after: had,
                setting: &table::TIMEOUT,
                advice,
            }
        };
        let error = Error::new(ErrorKind::Timeout, reason);
        if blamed {
            error.judged()
        } else {
            error.excused()
        }
    }

    /// Calls further in keep to this deadline, so it can reach us as their error.
    #[cold]
    fn review(self, error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::Failure | ErrorKind::Timeout) {
            return error;
        }
        let now = Timestamp::now();
        if self.deadline.is_near(self.started, now) && error.is_from_inherited_deadline() {
            self.error(Transfer::current().as_deref())
        } else if self.deadline.excuses(self.started, now) {
            error.excused()
        } else if self.timeout == Nanos::FOREVER {
            error
        } else {
            error.judged()
        }
    }
}
