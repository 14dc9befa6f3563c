//! An admitted call's duty to report to the breaker exactly once, however it ends.

use std::sync::Arc;

use super::{CircuitBreaker, health::Outcome, machine::Generation, shared::Shared};
use crate::{
    call::Watch,
    context::{Transfer, is_cancelled},
    error::Error,
    judge::{Ending, ErrorKind, History, Lesson, Timing, Verdict, judge},
    support::{Flag, Nanos, Spare, Timestamp, give_back, lease},
};

thread_local!(static SPARE: Spare<Shared> = const { Spare::new(None) });

/// What a call keeps of its breaker.
pub(super) struct Hold(Arc<Shared>, Option<CircuitBreaker>);

impl Hold {
    #[inline]
    pub(super) fn of(breaker: &CircuitBreaker) -> Self {
        Self(lease(breaker.shared(), &SPARE), breaker.if_subscribed())
    }
}

pub(super) struct Ticket {
    /// Taken by the report.
    breaker: Option<Arc<Shared>>,
    _subscribed: Option<CircuitBreaker>,
    generation: Generation,
    pub(super) watch: Watch,
    /// It has been pending, and is among the breaker's running calls.
    is_running: Flag,
}

impl Ticket {
    pub(super) const VOID: Self = Self {
        breaker: None,
        _subscribed: None,
        generation: Generation(0),
        watch: Watch::IDLE,
        is_running: Flag::new(false),
    };

    #[inline]
    pub(super) fn new(
        Hold(breaker, subscribed): Hold,
        generation: Generation,
        watch: Watch,
    ) -> Self {
        Self {
            breaker: Some(breaker),
            _subscribed: subscribed,
            generation,
            watch,
            is_running: Flag::new(false),
        }
    }

    #[inline]
    pub(super) fn record_waiting(&mut self) {
        let Some(breaker) = &self.breaker else { return };
        if !self.is_running.set() {
            breaker.running.enter(self.watch.started);
        }
        if !self.watch.report.is_empty() {
            breaker.follow_if_probe(self.generation, &self.watch.report);
        }
    }

    #[inline]
    fn finish(&mut self) -> Option<Arc<Shared>> {
        let breaker = self.breaker.take()?;
        if self.is_running.get() {
            breaker.running.leave(self.watch.started);
        }
        Some(breaker)
    }

    #[inline]
    pub(super) fn record_success(&mut self) {
        let Some(breaker) = self.finish() else { return };
        let now = self.end_of_success(&breaker);
        let had = self.watch.dependencys_time(now);
        let is_plain =
            self.watch.report.stream().is_none() && !self.watch.has_outlived_its_timeout(had);
        if is_plain && breaker.record_quick_success(now, self.generation, had) {
            give_back(breaker, &SPARE);
        } else {
            self.record_other_success(breaker);
        }
    }

    /// Skips the clock, which is the costliest step, for a call that was ready at once. Its time is
    /// not needed: only calls that wait can be overdue.
    #[inline]
    fn end_of_success(&self, breaker: &Shared) -> Timestamp {
        if !self.is_running.get() && self.watch.is_timed_inside.get() && !breaker.times_slow_calls()
        {
            self.watch.started
        } else {
            Timestamp::now()
        }
    }

    #[cold]
    fn record_other_success(&self, breaker: Arc<Shared>) {
        if is_cancelled() {
            // Blocking code on a pool runs on, and nobody gets its answer.
            self.record(&breaker, |timing, history| {
                let late = Nanos::ZERO;
                judge(Ending::CallerLeft, Timing { late, ..timing }, history)
            });
            return;
        }
        let generation = self
            .record(&breaker, |timing, history| {
                judge(Ending::Success, timing, history)
            })
            .1;
        let stream = self.watch.report.stream();
        if let Some((stream, generation)) = stream.zip(generation) {
            follow_stream(stream, breaker, generation);
        }
    }

    #[cold]
    pub(super) fn record_error(&mut self, error: Error) -> Error {
        let Some(breaker) = self.finish() else {
            return error;
        };
        let (lesson, _) = self.record(&breaker, |timing, history| error.judge(timing, history));
        error.named(&breaker.name).with_lesson(lesson)
    }

    #[cold]
    pub(super) fn record_panic(&mut self) {
        if let Some(breaker) = self.finish() {
            breaker.record_panic(self.generation);
        }
    }

    #[cold]
    fn record_drop(&mut self) {
        if let Some(breaker) = self.finish() {
            self.record(&breaker, |timing, history| {
                judge(Ending::CallerLeft, timing, history)
            });
        }
    }

    /// Also gives the generation that is valid afterwards, unless this call's was out of date.
    fn record(
        &self,
        breaker: &Shared,
        ask: impl FnOnce(Timing, Option<History>) -> Verdict,
    ) -> (Lesson, Option<Generation>) {
        let now = Timestamp::now();
        let timing = self.watch.timing(now);
        breaker.record(now, self.generation, |history| {
            let Verdict { kind, lesson } = ask(timing, Some(history));
            Outcome {
                lesson,
                started: self.watch.started,
                had: timing.had,
                is_stream: self.watch.report.stream().is_some(),
                is_bad_request: kind == Some(ErrorKind::BadRequest),
            }
        })
    }
}

/// A stream is a success as it begins, or a probe could last for hours. A bad end takes that back.
fn follow_stream(stream: &Transfer, breaker: Arc<Shared>, generation: Generation) {
    stream.on_stream_end(move |verdict| match verdict.lesson {
        Lesson::Failure | Lesson::Timeout | Lesson::Overdue => {
            breaker.record_failed_stream(generation)
        }
        Lesson::Success => breaker.record_whole_stream(generation),
        _ => {}
    });
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        if self.breaker.is_some() {
            self.record_drop();
        }
    }
}
