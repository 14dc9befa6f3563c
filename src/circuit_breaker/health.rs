//! The counts of recent calls, and the rules that say when they are bad enough to open.

use super::{ChangeCause, running::RunningCalls};
use crate::{
    judge::{History, Lesson, overdue_beside},
    metrics::Window,
    settings::{Resolved, table},
    support::{Nanos, Timestamp},
};

const BUCKETS: usize = 20;

/// One call that has ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct EndedCall {
    pub(super) lesson: Lesson,
    pub(super) started: Timestamp,
    /// The dependency's time.
    pub(super) had: Nanos,
    /// The call has only begun its response, which may still fail.
    pub(super) is_stream: bool,
    pub(super) is_bad_request: bool,
}

impl EndedCall {
    /// For an ending whose times do not matter.
    pub(super) fn untimed(lesson: Lesson) -> Self {
        Self {
            lesson,
            started: Timestamp::now(),
            had: Nanos::ZERO,
            is_stream: false,
            is_bad_request: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct HealthRules {
    pub(super) window: Nanos,
    pub(super) volume: u32,
    pub(super) error_percentage: u32,
    /// Zero is off.
    pub(super) slow_call: Nanos,
    pub(super) slow_percentage: u32,
    /// Zero is off.
    pub(super) consecutive_failures: u32,
    pub(super) count_rejections: bool,
}

impl From<&Resolved> for HealthRules {
    fn from(settings: &Resolved) -> Self {
        Self {
            window: settings.get(&table::ROLLING_WINDOW).into(),
            volume: settings.get(&table::VOLUME_THRESHOLD),
            error_percentage: settings.get(&table::ERROR_PERCENTAGE),
            slow_call: settings.get(&table::SLOW_CALL_DURATION).into(),
            slow_percentage: settings.get(&table::SLOW_CALL_PERCENTAGE),
            consecutive_failures: settings.get(&table::CONSECUTIVE_FAILURES),
            count_rejections: settings.get(&table::COUNT_REJECTIONS),
        }
    }
}

impl HealthRules {
    pub(super) fn is_slow(&self, had: Nanos) -> bool {
        self.slow_call > Nanos::ZERO && had >= self.slow_call
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) successes: u64,
    /// Errors of every kind. `Health::totals` leaves out the overdue calls, which may be pardoned.
    pub(super) errors: u64,
    timeouts: u64,
    overdue: u64,
    /// Successes that turned into errors when their streams failed.
    failed_streams: u64,
    pub(super) slow: u64,
    /// In the copy that the window keeps at a bucket's end: that bucket's slowest success.
    slowest: Nanos,
}

impl Counts {
    pub(super) fn calls(&self) -> u64 {
        self.successes + self.errors
    }
}

#[derive(Debug)]
pub(super) struct Health {
    pub(super) rules: HealthRules,
    pub(super) consecutive_failures: u32,
    totals: Counts,
    window: Window<Counts, BUCKETS>,
    /// The slowest success of the last bucket that had one, however long ago.
    last_slowest: Option<Nanos>,
    /// The most time that an overdue call in the window had. `OverdueEarly` calls are left out.
    longest_overdue: Nanos,
    /// How many of the overdue calls in the totals were given up too soon, as it turned out.
    pardoned: u64,
    /// When the last call began that failed or was overdue. Timeouts are left out.
    last_error_started: Timestamp,
}

impl Health {
    pub(super) fn new(now: Timestamp, rules: HealthRules) -> Self {
        let totals = Counts::default();
        Self {
            rules,
            consecutive_failures: 0,
            totals,
            window: Window::new(now, rules.window, totals),
            last_slowest: None,
            longest_overdue: Nanos::ZERO,
            pardoned: 0,
            last_error_started: Timestamp::LONG_AGO,
        }
    }

    pub(super) fn set_rules(&mut self, now: Timestamp, rules: HealthRules) {
        self.window.set_length(now, rules.window);
        self.rules = rules;
    }

    pub(super) fn advance(&mut self, now: Timestamp) {
        self.window.advance(now, || Counts {
            slowest: std::mem::take(&mut self.totals.slowest),
            ..self.totals
        });
    }

    /// The counts in the window, as of the last [`advance`](Self::advance).
    pub(super) fn counts(&self) -> Counts {
        let (now, before) = (self.totals, self.window.oldest());
        let overdue = now.overdue - before.overdue.max(self.pardoned);
        let failed_streams = now.failed_streams - before.failed_streams;
        Counts {
            successes: (now.successes - before.successes).saturating_sub(failed_streams),
            errors: now.errors - before.errors + overdue,
            timeouts: now.timeouts - before.timeouts,
            overdue,
            failed_streams,
            slow: now.slow - before.slow,
            slowest: Nanos::ZERO,
        }
    }

    pub(super) fn history(&self) -> History {
        let in_window = self.window.later_marks().map(|mark| mark.slowest);
        History {
            slowest_success: (self.last_slowest).map(|last| in_window.fold(last, Nanos::max)),
            window_has_success: self.counts().successes > 0,
        }
    }

    pub(super) fn add_successes(&mut self, successes: u64, slowest: Nanos) {
        // Even with no successes: another thread may have stored its call's time and not yet its count.
        self.totals.slowest = self.totals.slowest.max(slowest);
        if successes > 0 {
            if overdue_beside(slowest) > self.longest_overdue {
                self.pardoned = self.totals.overdue;
            }
            self.totals.successes += successes;
            self.consecutive_failures = 0;
            self.last_slowest = Some(self.totals.slowest);
        }
    }

    /// Returns whether the call counted.
    pub(super) fn add(&mut self, now: Timestamp, call: EndedCall, running: &RunningCalls) -> bool {
        let EndedCall { lesson, had, .. } = call;
        let is_overdue = matches!(lesson, Lesson::Overdue | Lesson::OverdueEarly);
        match lesson {
            Lesson::Nothing | Lesson::CutShort => return false,
            Lesson::Full if !self.counts_rejections(now, running) => return false,
            Lesson::Success => self.add_successes(1, had),
            Lesson::Overdue | Lesson::OverdueEarly => {
                if self.counts().overdue == 0 {
                    self.longest_overdue = Nanos::ZERO;
                }
                if lesson == Lesson::Overdue {
                    self.longest_overdue = self.longest_overdue.max(had);
                }
                self.totals.overdue += 1;
            }
            Lesson::Failure | Lesson::Timeout | Lesson::Full => self.totals.errors += 1,
        }
        if lesson != Lesson::Success {
            self.consecutive_failures = self.consecutive_failures.saturating_add(1);
        }
        if lesson == Lesson::Failure || is_overdue {
            self.last_error_started = call.started;
        }
        self.totals.timeouts += u64::from(lesson == Lesson::Timeout);
        self.totals.slow += u64::from(!is_overdue && self.rules.is_slow(had));
        true
    }

    /// Takes back the success that a stream was counted as. Its error is added as any other.
    pub(super) fn take_back_success(&mut self) {
        self.totals.failed_streams += u64::from(self.counts().successes > 0);
    }

    /// A full bulkhead is the caller's load, not the dependency's fault, unless the calls that fill
    /// it all hang: those alone might never reach the volume threshold.
    fn counts_rejections(&self, now: Timestamp, running: &RunningCalls) -> bool {
        let counts = self.counts();
        let all_were_overdue = || {
            counts.overdue >= running.begun_by(now, now).max(1) && self.undecided(now, running) == 0
        };
        self.rules.count_rejections
            || (counts.successes == 0 && (counts.timeouts > 0 || all_were_overdue()))
    }

    /// Until when [`counts_rejections`](Self::counts_rejections) is sure to be false, unless an
    /// error is added.
    pub(super) fn ignores_rejections_until(&self) -> Timestamp {
        let counts = self.counts();
        match (
            self.rules.count_rejections,
            counts.timeouts + counts.overdue,
        ) {
            (false, 0) => Timestamp::NEVER,
            (false, _) if counts.successes > 0 => self.window.bucket_end(),
            _ => Timestamp::LONG_AGO,
        }
    }

    /// The calls that began with the last error, or before it, and still run.
    pub(super) fn undecided(&self, now: Timestamp, running: &RunningCalls) -> u64 {
        running.begun_by(self.last_error_started, now)
    }

    /// The rule that says to open, if any does. The undecided calls are taken to succeed.
    pub(super) fn broken_rule(
        &self,
        now: Timestamp,
        running: &RunningCalls,
    ) -> Option<ChangeCause> {
        let (mut counts, in_a_row) = (self.counts(), self.rules.consecutive_failures);
        let is_long_run = in_a_row > 0 && self.consecutive_failures >= in_a_row;
        if !is_long_run && self.high_rate(counts, 0).is_none() {
            return None;
        }
        let undecided = self.undecided(now, running);
        let mut run = u64::from(self.consecutive_failures);
        if undecided > 0 && counts.timeouts == 0 {
            // A more patient caller is still waiting, and its success would pardon these.
            counts.errors -= counts.overdue;
            run = run.saturating_sub(counts.overdue);
        }
        let has_volume = counts.calls() >= self.rules.volume.into();
        let is_long_run =
            is_long_run && run >= in_a_row.into() && (counts.successes > 0 || run >= undecided);
        let by_rate = self.high_rate(counts, undecided).filter(|_| has_volume);
        by_rate.or(is_long_run.then_some(ChangeCause::ConsecutiveFailures))
    }

    fn high_rate(&self, counts: Counts, undecided: u64) -> Option<ChangeCause> {
        let reaches = |part: u64, whole: u64, percentage: u32| {
            part > 0 && part * 100 >= whole * u64::from(percentage)
        };
        let (calls, rules) = (counts.calls(), &self.rules);
        if reaches(counts.errors, calls + undecided, rules.error_percentage) {
            Some(ChangeCause::ErrorRate)
        } else {
            reaches(counts.slow, calls, rules.slow_percentage).then_some(ChangeCause::SlowCallRate)
        }
    }

    /// Until when no number of quick successes can break a rule: they only lower the rates, and
    /// nothing leaves the window before its bucket ends.
    pub(super) fn safe_until(&self, are_rules_in_force: bool) -> Timestamp {
        match are_rules_in_force && self.high_rate(self.counts(), 0).is_some() {
            true => Timestamp::LONG_AGO,
            false => self.window.bucket_end(),
        }
    }
}
