//! The breaker's part in one call.

use std::task::{Context, Poll};

use super::{CircuitBreaker, health::EndedCall, machine::Generation};
use crate::{
    call::{Call, End, Guard},
    context::{Unfinished, is_cancelled},
    error::Error,
    judge::{Ending, ErrorKind, History, Lesson, Timing, Verdict, judge},
    support::{Nanos, Timestamp},
};

/// A call's right to be counted by the breaker.
#[derive(Default)]
pub(crate) struct BreakerTicket {
    /// `None` until the call is admitted.
    generation: Option<Generation>,
    /// The call has been pending, and is among the breaker's running calls.
    is_running: bool,
}

impl Guard for CircuitBreaker {
    type Held = BreakerTicket;
    type Timer = ();

    #[inline(always)]
    fn poll_admit(
        &self,
        ticket: &mut BreakerTicket,
        call: &mut Call,
        _: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if ticket.generation.is_none() {
            ticket.generation = Some(self.shared().admit(|| call.admitting_at())?);
            // Only the slow-call rule needs the time that `Service::call` itself takes.
            if self.shared().times_slow_calls() {
                call.started();
            }
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn on_pending(&self, ticket: &mut BreakerTicket, call: &mut Call) -> Result<(), Error> {
        let Some(generation) = ticket.generation else {
            return Ok(());
        };
        let started = call.started();
        if self.shared().counts_running() && !std::mem::replace(&mut ticket.is_running, true) {
            self.shared().running.enter(started);
        }
        if !call.report.is_empty() {
            self.shared().follow_if_probe(generation, &call.report);
        }
        Ok(())
    }

    fn history(&self) -> Option<History> {
        Some(self.shared().history())
    }

    #[inline(always)]
    fn settle(&self, ticket: &mut BreakerTicket, call: &mut Call, end: &mut End) {
        if ticket.is_running {
            self.shared().running.leave(call.started());
        }
        if let Some(generation) = ticket.generation {
            let is_done = match end.verdict.lesson {
                Lesson::Success => self.record_plain_success(generation, call),
                Lesson::Full => self.shared().ignores_rejection(call.ended_roughly()),
                _ => false,
            };
            if !is_done {
                self.record(generation, call, end);
            }
        }
        let lesson = end.verdict.lesson;
        end.edit_error(|error| error.blamed_on(&self.shared().name, lesson));
    }
}

impl CircuitBreaker {
    /// Work that began at `started` has succeeded after its call had timed out.
    pub(crate) fn record_late_success(&self, started: Timestamp) {
        self.shared().record_late_success(started);
    }

    /// Records a success with no lock, unless it needs [`record`](Self::record).
    #[inline(always)]
    fn record_plain_success(&self, generation: Generation, call: &mut Call) -> bool {
        let now = match self.shared().times_slow_calls() {
            true => call.ended(),
            false => call.ended_roughly(),
        };
        let had = call.dependencys_time(now);
        call.report.stream().is_none()
            && had <= call.timeout
            && self.shared().record_quick_success(now, generation, had)
    }

    #[cold]
    fn record(&self, generation: Generation, call: &mut Call, end: &End) {
        let (now, mut verdict) = (call.ended(), end.verdict);
        if verdict == Verdict::SUCCESS && is_cancelled() {
            // Blocking code on a pool runs on, and nobody gets its answer.
            let timing = Timing {
                late: Nanos::ZERO,
                ..call.timing(now)
            };
            verdict = judge(Ending::CallerLeft, timing, || self.history());
        }
        let started = call.started();
        let stream = call.report.stream();
        let outcome = if end.is_panic() {
            EndedCall::untimed(verdict.lesson)
        } else {
            EndedCall {
                lesson: verdict.lesson,
                started,
                had: call.dependencys_time(now),
                is_stream: stream.is_some(),
                is_bad_request: verdict.kind == Some(ErrorKind::BadRequest),
            }
        };
        let next = self.shared().record(now, generation, outcome);

        if let Some(work) = Unfinished::reported().filter(|_| verdict != Verdict::SUCCESS) {
            let breaker = self.shared().clone();
            work.on_success(move || breaker.record_late_success(started));
        }

        // A stream is a success as it begins, or a probe could last for hours. A bad end takes
        // that back.
        if let Some((stream, generation)) = stream.zip(next)
            && verdict == Verdict::SUCCESS
        {
            let breaker = self.shared().clone();
            stream.on_stream_end(move |verdict| {
                breaker.end_stream((generation, now), verdict.lesson)
            });
        }
    }
}
