//! One call to a set of replicas: its first attempt, its retries elsewhere and its hedge.

use std::{
    io,
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::{
    sync::futures::OwnedNotified,
    time::{Sleep, Timeout, sleep_until},
};
use tower::{BoxError, Service};

use super::{
    attempt::ReplicaAttempt,
    pick::{self, Tried},
    replica::{HEDGES, Trial},
    service::{Balancer, ReplicaMember},
};
use crate::{
    call::check_deadline,
    context::Report,
    error::Error,
    judge::Ending,
    metrics::Event,
    support::{Timestamp, copy::try_copy, opaque_debug},
};

pin_project! {
    /// The future of a [`Balanced`](super::Balanced).
    pub struct BalancedFuture<S, Req>
    where
        S: Service<Req>,
        S::Error: Into<BoxError>,
        S::Error: 'static,
    {
        #[pin]
        attempt: Option<ReplicaAttempt<S, Req>>,
        hedge: Option<Pin<Box<ReplicaAttempt<S, Req>>>>,
        #[pin]
        hedge_timer: Option<Sleep>,
        first_list: Option<Pin<Box<Timeout<OwnedNotified>>>>,
        state: CallState<S, Req>,
    }
}

opaque_debug!(BalancedFuture<S, Req> where S: Service<Req, Error: Into<BoxError> + 'static>);

/// Where a call has been, and what it may still do.
struct CallState<S: Service<Req>, Req> {
    balancer: Arc<Balancer<S, Req>>,
    /// A copy for the next attempt. `None` if there can be no further attempt.
    request: Option<Req>,
    is_idempotent: bool,
    tried: Tried,
    retries: u32,
    /// When the call began, if it may be hedged.
    timed_since: Option<Timestamp>,
    hedged_at: Timestamp,
    /// The last error of an attempt that was sent, or else the last error.
    error: Option<Error>,
}

impl<S, Req> BalancedFuture<S, Req>
where
    S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
    Req: Clone,
{
    /// The first attempt begins at the first poll, because behind a `Buffer`, `call` runs outside
    /// the caller's context.
    #[inline]
    pub(super) fn new(balancer: Arc<Balancer<S, Req>>, request: Req) -> Self {
        Self {
            attempt: None,
            hedge: None,
            hedge_timer: None,
            first_list: None,
            state: CallState {
                is_idempotent: (balancer.rules.is_idempotent)(&request),
                balancer,
                request: Some(request),
                tried: Tried::new(),
                retries: 0,
                timed_since: None,
                hedged_at: Timestamp::NEVER,
                error: None,
            },
        }
    }

    /// Makes the first attempt, once there is a replica for it.
    #[inline]
    fn poll_begin(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let mut this = self.project();
        let mut attempt = this.state.first_attempt();
        if attempt.is_none() {
            if this.first_list.is_none() {
                *this.first_list = this.state.balancer.set.first_discovery().map(Box::pin);
            }
            if let Some(news) = this.first_list {
                let _come_or_late = ready!(news.as_mut().poll(cx));
            }
            attempt = this.state.first_attempt();
        }
        if attempt.is_none() {
            return Poll::Ready(Err(this.state.balancer.set.no_replicas_error()));
        }
        this.attempt.set(attempt);
        let due = this.state.hedge_due();
        this.hedge_timer
            .set(due.map(|due| sleep_until(due.to_instant())));
        Poll::Ready(Ok(()))
    }

    /// Ends the call with the answer that came `at`, from the hedge or from the other attempt.
    #[inline]
    fn conclude(self: Pin<&mut Self>, at: Timestamp, is_from_hedge: bool) {
        let mut this = self.project();
        let loser = match is_from_hedge {
            true => this.attempt.as_mut().as_pin_mut(),
            false => this.hedge.as_mut().map(Pin::as_mut),
        };
        if let Some(loser) = loser {
            loser.excuse();
            // What the winner has reported of its response's body is for the layers further out.
            let report = Report::is_waiting().then(Report::take);
            this.attempt.set(None);
            *this.hedge = None;
            report.into_iter().for_each(Report::send);
        }
        if let Some(since) = this.state.timed_since
            && let Some(hedging) = this.state.balancer.set.hedging()
        {
            let hedge_took = is_from_hedge.then(|| at - this.state.hedged_at);
            hedging.record_answer(at - since, hedge_took);
        }
    }
}

impl<S, Req> Future for BalancedFuture<S, Req>
where
    S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
    Req: Clone,
{
    type Output = Result<S::Response, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.state.tried.is_empty() {
            ready!(self.as_mut().poll_begin(cx))?;
        }
        let is_good = self.state.balancer.rules.is_good;
        let ((response, at), is_from_hedge) = loop {
            let mut this = self.as_mut().project();
            let mut latest = None;
            if let Some(attempt) = this.attempt.as_mut().as_pin_mut()
                && let Poll::Ready(result) = attempt.poll_answer(cx, is_good)
            {
                match result {
                    Ok(answer) => break (answer, false),
                    Err(error) => latest = Some(this.state.note(error)),
                }
                this.attempt.set(None);
            }
            if let Some(hedge) = this.hedge
                && let Poll::Ready(result) = hedge.as_mut().poll_answer(cx, is_good)
            {
                match result {
                    Ok(answer) => break (answer, true),
                    Err(error) => latest = Some(this.state.note(error)),
                }
                *this.hedge = None;
            }
            if this.attempt.is_none() && this.hedge.is_none() {
                let failure = latest.expect("polled after completion");
                match this.state.retry(failure) {
                    Some(attempt) => this.attempt.set(Some(attempt)),
                    None => return Poll::Ready(Err(this.state.error.take().expect("noted"))),
                }
                continue;
            }
            let Some(timer) = this.hedge_timer.as_mut().as_pin_mut() else {
                return Poll::Pending;
            };
            ready!(timer.poll(cx));
            this.hedge_timer.set(None);
            *this.hedge = this.state.hedge().map(Box::pin);
        };
        self.conclude(at, is_from_hedge);
        Poll::Ready(Ok(response))
    }
}

/// What a failed attempt allows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NextStep {
    /// The attempt gave its replica no work, so the next attempt is free.
    Resend,
    Retry,
    /// The attempt was throttled, by this replica's own limit or by a quota that all share. So only a
    /// replica that has been answering well is tried.
    RetryIfHealthy,
    Stop,
}

impl<S, Req> CallState<S, Req>
where
    S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
    Req: Clone,
{
    /// `None` if there is no replica.
    #[inline]
    fn first_attempt(&mut self) -> Option<ReplicaAttempt<S, Req>> {
        let (members, set) = (self.balancer.members(), &self.balancer.set);
        let (member, trial) = pick::in_turn(&members.all, set.turn.fetch_add(1, Relaxed))?;
        set.earn(member.replica.permits.in_use() * members.all.len());
        let may_race = self.balancer.rules.may_race;
        if self.is_idempotent && set.hedging().is_some() && may_race(self.request.as_ref()?) {
            self.timed_since = Some(Timestamp::now());
        }
        let may_need_copy = members.all.len() > 1 || self.timed_since.is_some();
        self.send(member, trial, may_need_copy)
    }

    #[inline]
    fn send(
        &mut self,
        to: &ReplicaMember<S>,
        trial: Option<Trial>,
        keeps_copy: bool,
    ) -> Option<ReplicaAttempt<S, Req>> {
        let request = self.request.take()?;
        self.tried.push(to.replica.id);
        if keeps_copy && !self.tried.is_full() {
            self.request = try_copy(&request);
        }
        Some(self.balancer.attempt(to, trial, request))
    }

    /// Keeps the error that the caller is to get, and says what may follow this one.
    #[cold]
    fn note(&mut self, error: Error) -> NextStep {
        let is_refused = |it: &io::Error| it.kind() == io::ErrorKind::ConnectionRefused;
        let is_unsent = !error.was_sent()
            || (self.is_idempotent && error.find_source().is_some_and(is_refused));
        let next = match error.ending() {
            Ending::Pushback { .. } if self.is_idempotent && error.retry_after().is_none() => {
                NextStep::RetryIfHealthy
            }
            // Another replica would say the same, or there is no time left to ask it.
            Ending::BadRequest
            | Ending::UploadFailed
            | Ending::Pushback { .. }
            | Ending::CallersDeadline => NextStep::Stop,
            _ if is_unsent => NextStep::Resend,
            _ if self.is_idempotent => NextStep::Retry,
            _ => NextStep::Stop,
        };
        // A replica's own answer tells the caller more, and must not be taken back by "not sent".
        if !is_unsent || self.error.as_ref().is_none_or(|it| !it.was_sent()) {
            self.error = Some(error);
        }
        next
    }

    #[cold]
    fn retry(&mut self, next: NextStep) -> Option<ReplicaAttempt<S, Req>> {
        let (members, set) = (self.balancer.members(), &self.balancer.set);
        let is_allowed = match next {
            NextStep::Resend => true,
            NextStep::Retry | NextStep::RetryIfHealthy => {
                self.retries < set.max_retries.load(Relaxed)
            }
            NextStep::Stop => false,
        };
        if !is_allowed || self.request.is_none() || check_deadline().is_err() {
            return None;
        }
        let member = pick::elsewhere(&members.all, &self.tried)?;
        let now = Timestamp::now();
        if next == NextStep::RetryIfHealthy && !member.replica.is_healthy() {
            return None;
        }
        if next != NextStep::Resend {
            if !set.spend(now) {
                set.recorder.count(now, Event::RetryDenied, 1);
                return None;
            }
            self.retries += 1;
        }
        set.recorder.count(now, Event::Retry, 1);
        self.send(member, None, true)
    }

    #[inline]
    fn hedge_due(&self) -> Option<Timestamp> {
        Some(self.timed_since? + self.balancer.set.hedging()?.delay()?)
    }

    #[cold]
    fn hedge(&mut self) -> Option<ReplicaAttempt<S, Req>> {
        let (members, set) = (self.balancer.members(), &self.balancer.set);
        let member = match &members.all[..] {
            [only] => only,
            all => pick::elsewhere(all, &self.tried)?,
        };
        let (replica, now) = (&member.replica, Timestamp::now());
        let may_hedge = self.request.is_some()
            && check_deadline().is_ok()
            && !replica.is_down()
            && !replica.rating().is_full
            && set.hedging()?.pay_for_hedge()
            && !set.is_shedding(now)
            && set.spend(now);
        if !may_hedge {
            return None;
        }
        replica.counts.add(now, HEDGES, 1);
        self.hedged_at = now;
        self.send(member, None, true)
    }
}
