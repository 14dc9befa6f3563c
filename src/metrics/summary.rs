//! Tells the log of errors in a few lines, however many there are.

use std::time::Duration;

use super::{
    Condition, Diagnosis, Event, Outcomes, RecentError, Symptom, named_causes::NamedCauses,
};
use crate::support::{Nanos, Timestamp};

pub(super) const TARGET: &str = "tower_hystrix::command";
/// How long to wait after the first, the second and each later line about one run of errors.
const PAUSES: [Nanos; 3] = [
    Nanos::from_millis(1000),
    Nanos::from_millis(10_000),
    LONGEST_PAUSE,
];
const LONGEST_PAUSE: Nanos = Nanos::from_millis(60_000);
/// The bit in [`Summaries::symptoms`] that stands for a fallback that gave no answer.
const FAILED_FALLBACK: u16 = 1 << 15;

/// What the log has been told. Each error is counted in exactly one line.
#[derive(Debug)]
pub(super) struct Summaries {
    /// The totals and the condition at the last line, and its time.
    totals: Outcomes,
    condition: Condition,
    at: Timestamp,
    /// How many lines this run of errors has had. A run ends after two minutes with no line.
    lines: usize,
    /// A bit for each symptom that those lines have named.
    symptoms: u16,
    named: NamedCauses,
}

pub(super) struct Summary<'a> {
    diagnosis: Diagnosis,
    calls: Outcomes,
    causes: Causes<'a>,
    since_last: Option<Duration>,
    is_over: bool,
}

impl Summaries {
    pub(super) fn new() -> Self {
        Self {
            totals: Outcomes::default(),
            condition: Condition::Healthy,
            at: Timestamp::LONG_AGO,
            lines: 0,
            symptoms: 0,
            named: NamedCauses::default(),
        }
    }

    /// Whether an error would be the first of a new run, which is written at once.
    pub(super) fn is_at_rest(&self, now: Timestamp) -> bool {
        now - self.at >= LONGEST_PAUSE + LONGEST_PAUSE || self.lines == 0
    }

    pub(super) fn may_have_news(&self, totals: Outcomes) -> bool {
        has_errors(totals - self.totals) || self.condition.is_trouble()
    }

    /// The line that is due, if any. `errors` are the latest, newest first.
    pub(super) fn next<'a>(
        &mut self,
        now: Timestamp,
        totals: Outcomes,
        diagnosis: Diagnosis,
        errors: &'a [RecentError],
    ) -> Option<Summary<'a>> {
        if self.is_at_rest(now) {
            (self.lines, self.symptoms, self.named) = (0, 0, NamedCauses::default());
        }
        let (calls, waited) = (totals - self.totals, now - self.at);
        // Open and half-open count as one condition, so that a probe is not news.
        let condition = diagnosis.condition.min(Condition::HalfOpen);
        let symptoms = self.symptoms
            | diagnosis.symptom.map_or(0, |it| 1 << it as u8)
            | if calls.fallback_failed > 0 {
                FAILED_FALLBACK
            } else {
                0
            };
        let is_worse = condition.is_trouble() && condition > self.condition;
        let is_over = self.condition.is_trouble() && !condition.is_trouble();
        if is_over && condition == Condition::Recovered {
            // Wait until it is healthy, or a circuit that keeps reopening would write a line each time.
            return None;
        }
        let is_news = is_worse || is_over || symptoms != self.symptoms;
        let is_wrong = has_errors(calls) || diagnosis.symptom == Some(Symptom::Hanging);
        if waited < PAUSES[0] || !(is_news || is_wrong) {
            return None;
        }

        let unnamed = errors
            .iter()
            .filter(|it| it.last >= self.at && self.named.is_new(it));
        let new = Causes::among(unnamed, diagnosis, calls);
        let is_due = is_news || waited >= PAUSES[self.lines.clamp(1, PAUSES.len()) - 1];
        if !(is_due || (new.iter().next().is_some() && self.named.take_early_line())) {
            return None;
        }
        if waited >= LONGEST_PAUSE {
            self.named.regain_early_line();
        }
        let causes = new.or(Causes::among(errors.iter(), diagnosis, calls));
        (self.condition, self.symptoms) = (condition, symptoms);
        Some(Summary {
            is_over,
            ..self.line(now, totals, diagnosis, causes)
        })
    }

    /// A line for the errors that none has counted yet, if there are any, due or not.
    pub(super) fn rest<'a>(
        &mut self,
        now: Timestamp,
        totals: Outcomes,
        diagnosis: Diagnosis,
        errors: &'a [RecentError],
    ) -> Option<Summary<'a>> {
        let calls = totals - self.totals;
        let causes = Causes::among(errors.iter(), diagnosis, calls);
        has_errors(calls).then(|| self.line(now, totals, diagnosis, causes))
    }

    fn line<'a>(
        &mut self,
        now: Timestamp,
        totals: Outcomes,
        diagnosis: Diagnosis,
        causes: Causes<'a>,
    ) -> Summary<'a> {
        causes.iter().for_each(|it| self.named.add(it));
        let summary = Summary {
            diagnosis,
            calls: totals - self.totals,
            causes,
            since_last: (self.lines > 0).then(|| (now - self.at).into()),
            is_over: false,
        };
        (self.totals, self.at, self.lines) = (totals, now, self.lines + 1);
        summary
    }
}

fn has_errors(calls: Outcomes) -> bool {
    // A fallback may fail long after the error that it answers.
    calls.errors() > 0 || calls.fallback_failed > 0
}

/// The errors that a line names.
#[derive(Clone, Copy)]
struct Causes<'a> {
    of_call: Option<&'a RecentError>,
    of_fallback: Option<&'a RecentError>,
}

impl<'a> Causes<'a> {
    fn among(
        mut errors: impl Iterator<Item = &'a RecentError> + Clone,
        diagnosis: Diagnosis,
        calls: Outcomes,
    ) -> Self {
        // A hang has no error of its own, so the timeouts that it has led to stand for it.
        let timeout = errors.clone().find(|it| it.event == Event::Timeout);
        let timeout =
            timeout.filter(|_| calls.timed_out > 0 && diagnosis.symptom == Some(Symptom::Hanging));
        Self {
            of_call: diagnosis.example(errors.clone()).or(timeout),
            of_fallback: errors
                .find(|it| matches!(it.event, Event::FallbackFailure | Event::FallbackRejection))
                .filter(|_| calls.fallback_failed > 0),
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            of_call: self.of_call.or(other.of_call),
            of_fallback: self.of_fallback.or(other.of_fallback),
        }
    }

    fn iter(self) -> impl Iterator<Item = &'a RecentError> {
        self.of_call.into_iter().chain(self.of_fallback)
    }
}

impl Summary<'_> {
    /// The line is about many callers, so it is written outside the current caller's span.
    pub(super) fn write(&self, command: &str) {
        let (condition, calls) = (self.diagnosis.condition, self.calls);
        let what = if self.is_over {
            "the trouble is over"
        } else {
            "calls went wrong"
        };
        if self.is_over && !has_errors(calls) {
            return tracing::info!(target: TARGET, parent: None, command, %condition, "{what}");
        }
        let some = |count: u64| (count > 0).then_some(count);
        tracing::warn!(
            target: TARGET,
            parent: None,
            command,
            %condition,
            symptom = self.diagnosis.symptom.map(|it| it.to_string()),
            failed = some(calls.failed),
            timed_out = some(calls.timed_out),
            rejected = some(calls.rejected),
            short_circuited = some(calls.short_circuited),
            throttled = some(calls.throttled),
            passed_on = some(calls.passed_on),
            hanging = some(self.diagnosis.hanging),
            fallback_failed = some(calls.fallback_failed),
            seconds = self.since_last.map(|it| it.as_secs_f64().round() as u64),
            cause = self.causes.of_call.map(|it| &*it.cause),
            fallback_cause = self.causes.of_fallback.map(|it| &*it.cause),
            "{what}",
        );
    }
}
