//! Keeps what a diagnosis needs, and writes the log's summaries.
//!
//! It has no task or timer: the first call to end in each slice of time does the work. While
//! calls hang, so do calls that begin, and snapshots.

use std::{
    cmp::Reverse,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use super::{
    Diagnosis, Event, Facts, Outcomes, RecentError,
    limit_advice::LimitAdvice,
    outcomes::{SLICE, Slices},
    recent_errors::RecentErrors,
    summary::{Summaries, Summary},
    trace::trace,
};
use crate::support::{Nanos, Timestamp, sync::lock};

#[derive(Debug)]
pub(crate) struct Monitor {
    slice_end: AtomicI64,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    slices: Slices,
    errors: RecentErrors,
    /// Kept apart, so that they never push out what the fallback was needed for.
    fallback_errors: RecentErrors,
    /// The kind of the last rejection whose message was formatted in this slice of time.
    worded_rejection: Option<Event>,
    summaries: Summaries,
    limit_advice: LimitAdvice,
}

/// What a [`Monitor`] watches: a command or a collapser.
pub(crate) trait Monitored {
    fn monitor(&self) -> &Monitor;
    fn monitored_key(&self) -> &Arc<str>;
    fn totals(&self) -> Outcomes;
    fn rolling_window(&self) -> Nanos;
    fn facts(&self, now: Timestamp) -> Facts;

    /// How many calls it has admitted since it was made.
    fn admitted(&self) -> u64 {
        0
    }

    /// How many calls have been running for much longer than usual, at least. Allocates nothing.
    fn hanging(&self, _now: Timestamp) -> u64 {
        0
    }

    /// Whether its semaphore is full, at a limit that nobody chose and that does not adapt.
    fn is_at_built_in_limit(&self) -> bool {
        false
    }

    /// Must be called before each call is counted.
    #[inline]
    fn before_counting(&self, now: Timestamp) {
        if now.0 >= self.monitor().slice_end.load(Relaxed) {
            self.begin_slice(now);
        }
    }

    #[cold]
    fn begin_slice(&self, now: Timestamp) {
        let monitor = self.monitor();
        let mut state = lock(&monitor.state);
        if now.0 < monitor.slice_end.load(Relaxed) {
            return;
        }
        let totals = self.totals();
        state.slices.begin(now, totals, self.admitted());
        state.worded_rejection = None;
        monitor.slice_end.store((now + SLICE).0, Relaxed);
        let may_have_news = state.summaries.may_have_news(totals);
        let is_advice_due = state.limit_advice.is_due(totals);
        drop(state);
        if may_have_news || self.hanging(now) > 0 {
            self.summarize(now);
        }
        if is_advice_due {
            LimitAdvice::write(self.monitored_key());
        }
    }

    /// While calls hang, does the work of a call that ends, since none may.
    #[cold]
    fn report_hang(&self, now: Timestamp) {
        if self.hanging(now) > 0 {
            self.before_counting(now);
        }
    }

    /// Notes why a call did not succeed. Must be called after that call is counted.
    #[cold]
    fn explain(&self, now: Timestamp, event: Event, cause: impl Fn() -> String) {
        trace(self.monitored_key(), event, &cause);
        let is_rejection = matches!(event, Event::SemaphoreRejected | Event::ThreadPoolRejected);
        if !is_rejection && !matches!(event, Event::Failure | Event::Timeout) {
            return;
        }
        let state = &self.monitor().state;
        if is_rejection {
            // Refusing must stay cheap, so a rejection's message is formatted once in each slice.
            let mut state = lock(state);
            let is_worded = state.worded_rejection.replace(event) == Some(event);
            if is_worded && state.errors.repeat(|it| it.event == event) {
                return;
            }
        }
        // This runs the user's `Display` code, so no lock may be held.
        let cause = cause();
        let is_at_built_in_limit = event == Event::SemaphoreRejected && self.is_at_built_in_limit();
        let mut state = lock(state);
        state.errors.add(event, &cause);
        if is_at_built_in_limit {
            state.limit_advice.note_rejection(self.totals());
        }
        let is_first = state.summaries.is_at_rest(now);
        drop(state);
        if is_first {
            self.summarize(now);
        }
    }

    /// How it is doing, and the last few errors of its calls and fallbacks, newest first.
    fn diagnose(&self, now: Timestamp) -> (Diagnosis, Vec<RecentError>) {
        let (facts, window) = (self.facts(now), self.rolling_window());
        let hanging = self.hanging(now);
        let state = lock(&self.monitor().state);
        let (present, whole) = state.slices.read(now, self.totals(), window);
        let diagnosis = Diagnosis::of(present, whole, hanging, &state.errors.0, facts);
        let mut errors = [&state.errors.0[..], &state.fallback_errors.0].concat();
        errors.sort_by_key(|it| Reverse(it.last_at));
        (diagnosis, errors)
    }

    fn summarize(&self, now: Timestamp) {
        write_summary(self, now, Summaries::next);
    }

    /// At shutdown: writes the errors that were waiting for the next summary.
    fn summarize_rest(&self, now: Timestamp) {
        write_summary(self, now, Summaries::rest);
    }
}

type ChooseLine = for<'a> fn(
    &mut Summaries,
    Timestamp,
    Outcomes,
    Diagnosis,
    &'a [RecentError],
) -> Option<Summary<'a>>;

fn write_summary(subject: &(impl Monitored + ?Sized), now: Timestamp, choose: ChooseLine) {
    let (diagnosis, errors) = subject.diagnose(now);
    let mut state = lock(&subject.monitor().state);
    let summary = choose(
        &mut state.summaries,
        now,
        subject.totals(),
        diagnosis,
        &errors,
    );
    drop(state);
    if let Some(summary) = summary {
        summary.write(subject.monitored_key());
    }
}

impl Monitor {
    pub(crate) fn new() -> Self {
        Self {
            slice_end: AtomicI64::new(Timestamp::LONG_AGO.0),
            state: Mutex::new(State {
                slices: Slices::new(),
                errors: RecentErrors::default(),
                fallback_errors: RecentErrors::default(),
                worded_rejection: None,
                summaries: Summaries::new(),
                limit_advice: LimitAdvice::default(),
            }),
        }
    }

    /// Notes why a fallback gave no answer.
    #[cold]
    pub(super) fn explain_fallback(&self, event: Event, cause: impl Fn() -> String) {
        // Refusing must stay cheap, so a rejection's message is formatted only once.
        let is_repeat = event == Event::FallbackRejection
            && (lock(&self.state).fallback_errors).repeat(|it| it.event == event);
        if !is_repeat {
            let cause = cause();
            lock(&self.state).fallback_errors.add(event, &cause);
        }
    }

    /// How many calls had been admitted by `time`, at least. It remembers about ten seconds.
    pub(crate) fn admitted_by(&self, time: Timestamp) -> u64 {
        lock(&self.state).slices.admitted_by(time)
    }
}
