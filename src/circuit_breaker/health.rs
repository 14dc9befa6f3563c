//! The counts of recent calls, and the rules that say when they are bad enough to open.

use super::ChangeCause;
use crate::{
    metrics::{Event, Window},
    settings::{Resolved, table},
    support::{Nanos, Timestamp},
};

const BUCKETS: usize = 20;

/// What the end of a call says about the dependency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Success,
    Failure,
    Timeout,
    /// A bulkhead was full.
    Rejection,
    Nothing,
}

impl From<Event> for Outcome {
    fn from(event: Event) -> Self {
        match event {
            Event::Success => Self::Success,
            Event::Failure => Self::Failure,
            Event::Timeout => Self::Timeout,
            Event::SemaphoreRejected | Event::ThreadPoolRejected => Self::Rejection,
            _ => Self::Nothing,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rules {
    pub(super) window: Nanos,
    pub(super) volume: u32,
    pub(super) error_percentage: u32,
    pub(super) slow_percentage: u32,
    /// Zero is off.
    pub(super) consecutive_failures: u32,
    pub(super) count_rejections: bool,
}

impl From<&Resolved> for Rules {
    fn from(settings: &Resolved) -> Self {
        Self {
            window: settings.get(&table::ROLLING_WINDOW).into(),
            volume: settings.get(&table::VOLUME_THRESHOLD),
            error_percentage: settings.get(&table::ERROR_PERCENTAGE),
            slow_percentage: settings.get(&table::SLOW_CALL_PERCENTAGE),
            consecutive_failures: settings.get(&table::CONSECUTIVE_FAILURES),
            count_rejections: settings.get(&table::COUNT_REJECTIONS),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) calls: u64,
    pub(super) errors: u64,
    pub(super) timeouts: u64,
    pub(super) slow: u64,
}

#[derive(Debug)]
pub(super) struct Health {
    pub(super) rules: Rules,
    pub(super) consecutive_failures: u32,
    totals: Counts,
    window: Window<Counts, BUCKETS>,
}

impl Health {
    pub(super) fn new(now: Timestamp, rules: Rules) -> Self {
        let totals = Counts::default();
        Self {
            rules,
            consecutive_failures: 0,
            totals,
            window: Window::new(now, rules.window, totals),
        }
    }

    pub(super) fn set_rules(&mut self, now: Timestamp, rules: Rules) {
        self.window.set_length(now, rules.window);
        self.rules = rules;
    }

    pub(super) fn advance(&mut self, now: Timestamp) {
        self.window.advance(now, || self.totals);
    }

    /// The counts in the window, as of the last [`advance`](Self::advance).
    pub(super) fn counts(&self) -> Counts {
        let (now, before) = (self.totals, self.window.oldest());
        Counts {
            calls: now.calls - before.calls,
            errors: now.errors - before.errors,
            timeouts: now.timeouts - before.timeouts,
            slow: now.slow - before.slow,
        }
    }

    pub(super) fn add_successes(&mut self, successes: u64) {
        self.totals.calls += successes;
        if successes > 0 {
            self.consecutive_failures = 0;
        }
    }

    /// Returns whether the call counted.
    pub(super) fn add(&mut self, outcome: Outcome, slow: bool) -> bool {
        match outcome {
            Outcome::Nothing => return false,
            Outcome::Rejection if !self.counts_rejections() => return false,
            Outcome::Success => self.add_successes(1),
            Outcome::Failure | Outcome::Timeout | Outcome::Rejection => {
                self.totals.calls += 1;
                self.totals.errors += 1;
                self.totals.timeouts += u64::from(outcome == Outcome::Timeout);
                self.consecutive_failures = self.consecutive_failures.saturating_add(1);
            }
        }
        self.totals.slow += u64::from(slow);
        true
    }

    /// A full bulkhead is the caller's load, not the dependency's fault, unless the calls that fill
    /// it all hang: those alone might never reach the volume threshold.
    fn counts_rejections(&self) -> bool {
        let counts = self.counts();
        self.rules.count_rejections || (counts.timeouts > 0 && counts.errors == counts.calls)
    }

    /// The rule that says to open, if any does.
    pub(super) fn broken_rule(&self) -> Option<ChangeCause> {
        let in_a_row = self.rules.consecutive_failures;
        let has_volume = self.counts().calls >= self.rules.volume.into();
        self.high_rate().filter(|_| has_volume).or_else(|| {
            (in_a_row > 0 && self.consecutive_failures >= in_a_row)
                .then_some(ChangeCause::ConsecutiveFailures)
        })
    }

    fn high_rate(&self) -> Option<ChangeCause> {
        let counts = self.counts();
        let reaches = |part: u64, percentage: u32| {
            part > 0 && part * 100 >= counts.calls * u64::from(percentage)
        };
        if reaches(counts.errors, self.rules.error_percentage) {
            Some(ChangeCause::ErrorRate)
        } else {
            reaches(counts.slow, self.rules.slow_percentage).then_some(ChangeCause::SlowCallRate)
        }
    }

    /// Until when no number of quick successes can break a rule: they only lower the rates, and
    /// nothing leaves the window before its bucket ends.
    pub(super) fn calm_until(&self) -> Timestamp {
        match self.high_rate() {
            None => self.window.bucket_end(),
            Some(_) => Timestamp::LONG_AGO,
        }
    }
}
