//! Keeps what a diagnosis needs, and writes the log's summaries.
//!
//! It has no task or timer: the first call to end in each slice of time does the work. While
//! calls hang, so do calls that begin, and snapshots.

use std::{
    cmp::Reverse,
    mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use super::{
    Diagnosis, Event, Facts, Outcomes, RecentError, Symptom, Why,
    diagnosis::Evidence,
    limit_advice::LimitAdvice,
    outcomes::{SLICE, Slices},
    recent_errors::RecentErrors,
    spell::Spell,
    summary::{Summaries, Summary},
    trace::trace,
};
use crate::{
    error::Error,
    support::{Nanos, Timestamp, sync::lock},
};

#[derive(Debug)]
pub(crate) struct Monitor {
    slice_end: AtomicI64,
    state: Mutex<MonitorState>,
}

#[derive(Debug)]
struct MonitorState {
    slices: Slices,
    spell: Spell,
    /// The calls that were throttled or passed a refusal on. Its `failed` and `rejected` are how
    /// many of them were counted as those.
    set_apart: Outcomes,
    errors: RecentErrors,
    /// Kept apart, so that they never push out what the fallback was needed for.
    fallback_errors: RecentErrors,
    /// Whether a refusal's message has been formatted in this slice of time.
    has_worded_refusal: bool,
    summaries: Summaries,
    limit_advice: LimitAdvice,
}

impl MonitorState {
    fn totals(&self, counted: Outcomes) -> Outcomes {
        Outcomes {
            failed: counted.failed.saturating_sub(self.set_apart.failed),
            rejected: counted.rejected.saturating_sub(self.set_apart.rejected),
            throttled: self.set_apart.throttled,
            passed_on: self.set_apart.passed_on,
            ..counted
        }
    }

    fn set_apart(&mut self, event: Event, symptom: Symptom) {
        match symptom {
            Symptom::Throttling => self.set_apart.throttled += 1,
            Symptom::RefusedFurtherIn => self.set_apart.passed_on += 1,
            _ => return,
        }
        self.set_apart.failed += u64::from(event == Event::Failure);
        self.set_apart.rejected += u64::from(event == Event::RateLimited);
    }
}

/// What a [`Monitor`] watches: a command or a collapser.
pub(crate) trait Monitored {
    fn monitor(&self) -> &Monitor;
    fn monitored_key(&self) -> &Arc<str>;
    /// How its calls have ended since it was made, going by their events alone.
    fn counted(&self) -> Outcomes;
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

    /// How its calls have ended since it was made.
    fn outcomes(&self) -> Outcomes {
        lock(&self.monitor().state).totals(self.counted())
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
        let totals = state.totals(self.counted());
        state.slices.begin(now, totals, self.admitted());
        state.has_worded_refusal = false;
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
    fn explain<'a>(&self, now: Timestamp, event: Event, why: impl Into<Why<'a>>) {
        let (key, why) = (self.monitored_key(), why.into());
        trace(key, event, || why.cause(key));
        let Some(symptom) = Symptom::of_call(event, why) else {
            return;
        };
        let state = &self.monitor().state;
        let refusal = why.refusal_id();
        {
            // Before the slow work below, in which a diagnosis would take the call for a failure.
            let mut state = lock(state);
            state.set_apart(event, symptom);
            // Refusing must stay cheap, so a refusal's message is formatted once in each slice.
            if let Some(id) = refusal
                && mem::replace(&mut state.has_worded_refusal, true)
                && state.errors.repeat_refusal(event, id, now)
            {
                return;
            }
        }
        let error = RecentError::new(key, event, Some(symptom), why);
        let is_at_built_in_limit = event == Event::SemaphoreRejected && self.is_at_built_in_limit();
        let mut state = lock(state);
        state.errors.add(error);
        if is_at_built_in_limit {
            let totals = state.totals(self.counted());
            state.limit_advice.note_rejection(totals);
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
        let state = &mut *lock(&self.monitor().state);
        let totals = state.totals(self.counted());
        let (present, whole) = state.slices.read(now, totals, window);
        let recent = state.slices.spans(now, totals, window);
        let evidence = Evidence {
            present,
            window: whole,
            steady: state.spell.follow(now, totals, recent),
            hanging,
        };
        let diagnosis = Diagnosis::of(evidence, &state.errors.0, facts);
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
    let totals = state.totals(subject.counted());
    let summary = choose(&mut state.summaries, now, totals, diagnosis, &errors);
    drop(state);
    if let Some(summary) = summary {
        summary.write(subject.monitored_key());
    }
}

impl Monitor {
    pub(crate) fn new() -> Self {
        Self {
            slice_end: AtomicI64::new(Timestamp::LONG_AGO.0),
            state: Mutex::new(MonitorState {
                slices: Slices::new(),
                spell: Spell::beginning(Timestamp::now(), Outcomes::default()),
                set_apart: Outcomes::default(),
                errors: RecentErrors::default(),
                fallback_errors: RecentErrors::default(),
                has_worded_refusal: false,
                summaries: Summaries::new(),
                limit_advice: LimitAdvice::default(),
            }),
        }
    }

    /// Notes why a fallback gave no answer.
    #[cold]
    pub(super) fn explain_fallback(&self, command: &str, event: Event, error: &Error) {
        let why = Why::from(error);
        // Refusing must stay cheap, so a refusal's message is formatted only once.
        let repeat =
            |id| (lock(&self.state).fallback_errors).repeat_refusal(event, id, Timestamp::now());
        if !why.refusal_id().is_some_and(repeat) {
            let error = RecentError::new(command, event, None, why);
            lock(&self.state).fallback_errors.add(error);
        }
    }

    /// How many calls had been admitted by `time`, at least. It remembers about ten seconds.
    pub(crate) fn admitted_by(&self, time: Timestamp) -> u64 {
        lock(&self.state).slices.admitted_by(time)
    }
}
