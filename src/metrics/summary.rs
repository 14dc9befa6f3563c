//! Tells the log of errors in a few lines, however many there are.

use std::time::Duration;

use super::{Condition, Diagnosis, Event, Outcomes, RecentError};
use crate::support::{Nanos, Timestamp};

pub(super) const TARGET: &str = "tower_hystrix::command";
/// How long to wait after the first, the second and each later line about one run of errors.
const PAUSES: [Nanos; 3] = [
    Nanos::from_millis(1000),
    Nanos::from_millis(10_000),
    LONGEST_PAUSE,
];
const LONGEST_PAUSE: Nanos = Nanos::from_millis(60_000);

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
    symptoms: u8,
}

pub(super) struct Summary {
    diagnosis: Diagnosis,
    calls: Outcomes,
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
        }
    }

    /// Whether an error would be the first of a new run, which is written at once.
    pub(super) fn is_at_rest(&self, now: Timestamp) -> bool {
        now - self.at >= LONGEST_PAUSE + LONGEST_PAUSE || self.lines == 0
    }

    pub(super) fn may_have_news(&self, totals: Outcomes) -> bool {
        totals.errors() > self.totals.errors() || self.condition.is_trouble()
    }

    /// The line that is due, if any.
    pub(super) fn next(
        &mut self,
        now: Timestamp,
        totals: Outcomes,
        diagnosis: Diagnosis,
    ) -> Option<Summary> {
        if self.is_at_rest(now) {
            (self.lines, self.symptoms) = (0, 0);
        }
        let (calls, waited) = (totals - self.totals, now - self.at);
        // Open and half-open count as one condition, so that a probe is not news.
        let condition = diagnosis.condition.min(Condition::HalfOpen);
        let symptoms = self.symptoms | diagnosis.symptom.map_or(0, |it| 1 << it as u8);
        let is_worse = condition.is_trouble() && condition > self.condition;
        let is_over = self.condition.is_trouble() && !condition.is_trouble();
        if is_over && condition == Condition::Recovered {
            // Wait until it is healthy, or a circuit that keeps reopening would write a line each time.
            return None;
        }
        let is_news = is_worse || is_over || symptoms != self.symptoms;
        let pause = match is_news {
            true => PAUSES[0],
            false => PAUSES[self.lines.clamp(1, PAUSES.len()) - 1],
        };
        if waited < pause || !(is_news || calls.errors() > 0) {
            return None;
        }
        let since_last = (self.lines > 0).then(|| waited.into());
        *self = Self {
            totals,
            condition,
            at: now,
            lines: self.lines + 1,
            symptoms,
        };
        Some(Summary {
            diagnosis,
            calls,
            since_last,
            is_over,
        })
    }
}

impl Summary {
    /// A hang has no error of its own, so the timeouts that it has led to stand for it.
    fn cause<'a>(&self, errors: &'a [RecentError]) -> Option<&'a str> {
        let timeout = errors.iter().find(|it| it.event == Event::Timeout);
        let timeout = timeout.filter(|_| self.calls.timed_out > 0);
        Some(&self.diagnosis.example(errors).or(timeout)?.cause)
    }

    /// The line is about many callers, so it is written outside the current caller's span.
    pub(super) fn write(&self, command: &str, errors: &[RecentError]) {
        let (condition, calls) = (self.diagnosis.condition, self.calls);
        let what = if self.is_over {
            "the trouble is over"
        } else {
            "calls went wrong"
        };
        if self.is_over && calls.errors() == 0 {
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
            seconds = self.since_last.map(|it| it.as_secs_f64().round() as u64),
            cause = self.cause(errors),
            "{what}",
        );
    }
}
