//! Follows one observed call: runs its rehearsal, and times its answer.

use std::{
    future::{Pending, pending},
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, Waker},
};

use tokio::task::unconstrained;

use super::{Observer, rehearsal::Rehearsal};
use crate::{
    call::{Call, End, Guarded},
    context::{Report, Sharing},
    error::Error,
    judge::{Ending, ErrorKind, Timing, Verdict, judge},
    metrics::{Event, Parts},
    support::{Nanos, Timestamp},
};

type NoWork = Pending<Result<(), Error>>;

pub(in crate::command) struct ObservedCall {
    observer: Arc<Observer>,
    parts: Parts,
    rehearsal: RehearsalState,
    /// The shortest timeout that would have let the call get this far.
    needed: Nanos,
}

enum RehearsalState {
    Running(Pin<Box<Guarded<Rehearsal, NoWork>>>),
    TimedOut,
    /// It was refused, or the caller's deadline passed.
    Stopped,
}

impl ObservedCall {
    /// `is_counted` unless another of the command's layers counts the call. It counts from its
    /// start, since it may be refused or timed out long before it really ends.
    #[cold]
    pub(in crate::command) fn begin(
        observer: &Arc<Observer>,
        parts: Parts,
        is_counted: bool,
    ) -> Box<Self> {
        observer.calls.fetch_add(is_counted.into(), Relaxed);
        let guard = Rehearsal {
            observer: observer.clone(),
            parts,
            is_patient: Sharing::current().is_patient(),
        };
        let rehearsal = Box::pin(Guarded::start(guard, |_| pending()));
        let is_refused = rehearsal.is_refused();
        let mut watch = Box::new(Self {
            observer: observer.clone(),
            parts,
            rehearsal: RehearsalState::Running(rehearsal),
            needed: Nanos::ZERO,
        });
        // A refusal counts even if the work is ready at once.
        if is_refused {
            watch.poll_rehearsal(&mut Context::from_waker(Waker::noop()));
        }
        watch
    }

    /// Notes how much time the call has needed so far. It must also run before each poll, since a
    /// read of the upload excuses the time before it.
    #[cold]
    pub(in crate::command) fn note_time(&mut self, call: &mut Call) {
        let now = Timestamp::now();
        // The time that a large body earns is left in: a small one would not earn it.
        let uploading = call.report.transfer().map(|it| it.time_uploading(now));
        let needed = now - call.started() - uploading.unwrap_or_default();
        self.needed = self.needed.max(needed);
    }

    /// Runs after each poll that gives no answer.
    #[cold]
    pub(in crate::command) fn follow(&mut self, call: &Call, cx: &mut Context<'_>) {
        self.share_transfer(call);
        self.poll_rehearsal(cx);
    }

    fn share_transfer(&mut self, call: &Call) {
        if let RehearsalState::Running(rehearsal) = &mut self.rehearsal {
            let (_, _, rehearsed) = rehearsal.as_mut().account();
            rehearsed.report.transfer = call.report.transfer().cloned();
            rehearsed.has_been_pending |= call.has_been_pending;
        }
    }

    fn poll_rehearsal(&mut self, cx: &mut Context<'_>) {
        let RehearsalState::Running(rehearsal) = &mut self.rehearsal else {
            return;
        };
        // The layers further out must hear of the real call alone.
        let real = Report::is_waiting().then(Report::take);
        let progress = Pin::new(&mut unconstrained(rehearsal)).poll(cx);
        Report::clear();
        real.into_iter().for_each(Report::send);
        let Poll::Ready(Err(error)) = progress else {
            return;
        };
        self.rehearsal = match error.ending() {
            Ending::TimedOut => RehearsalState::TimedOut,
            _ => RehearsalState::Stopped,
        };
        let is_pooled = (self.observer.guards.permits_stand_for_pool).load(Relaxed);
        self.observer.count_would_have(match error.ending() {
            Ending::TimedOut => Event::Timeout,
            Ending::Refused(ErrorKind::SemaphoreRejected) if is_pooled => Event::ThreadPoolRejected,
            refusal @ Ending::Refused(_) => Event::of(judge(refusal, Timing::UNKNOWN, None)),
            // The caller's own deadline is not this command's doing.
            _ => return,
        });
    }

    #[cold]
    pub(in crate::command) fn settle(mut self, call: &mut Call, end: &End) {
        self.note_time(call);
        self.share_transfer(call);
        let was_in_time = matches!(self.rehearsal, RehearsalState::Running(_));
        match self.rehearsal {
            RehearsalState::Running(mut rehearsal) => rehearsal.as_mut().end_like(end),
            RehearsalState::TimedOut if end.is_success() => {
                self.observer.rehearse_late_success(call)
            }
            _ => {}
        }
        let (observer, needed, transfer) = (self.observer, self.needed, call.report.transfer());
        let Some(timeout) = observer.guards.timeout(self.parts) else {
            return;
        };
        if transfer.is_some_and(|it| it.is_untimed) {
            return;
        }
        let body = call.report.stream().filter(|_| end.is_success());
        let Some((body, wait)) = body.and_then(|it| Some((it, it.body_wait.get()?.clone()))) else {
            return observer.time_answer(needed, end.verdict);
        };
        body.on_stream_end(move |verdict| {
            let needed = needed + wait.get();
            if was_in_time && needed > timeout {
                observer.count_would_have(Event::Timeout);
            }
            // A reader may drop a body that it has no use for.
            let is_unread = verdict.kind.is_none() && wait.get() == Nanos::ZERO;
            observer.time_answer(needed, if is_unread { Verdict::SUCCESS } else { verdict });
        });
    }
}

impl Observer {
    /// Work that is left to finish still shows the breaker that the dependency lives.
    fn rehearse_late_success(&self, call: &mut Call) {
        let guards = &self.guards;
        let transfer = call.report.transfer();
        if guards.lets_finish.load(Relaxed)
            || transfer.is_some_and(|it| it.would_finish.load(Relaxed))
        {
            guards.breaker.record_late_success(call.started());
        }
    }

    /// A call that was given up tells nothing of how long its answer would have taken.
    fn time_answer(&self, needed: Nanos, verdict: Verdict) {
        let is_success = verdict == Verdict::SUCCESS;
        if is_success || verdict.kind.is_some_and(|kind| kind != ErrorKind::Timeout) {
            self.times.record(needed, is_success);
        }
    }
}
