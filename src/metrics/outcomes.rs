//! How the latest calls ended, in slices of time that are short enough to show a change at once.

use std::{
    collections::VecDeque,
    ops::{Add, Sub},
};

use crate::support::{Nanos, Timestamp};

pub(super) const SLICE: Nanos = Nanos::from_millis(500);
const SLICES: usize = 20;
/// "The present" is the span that a diagnosis goes by. A shorter one would make it flicker.
const SHORTEST_PRESENT: Nanos = Nanos::from_millis(1000);
/// The fewest errors that tell anything. Fewer, whether seen or only expected, may be chance.
pub(super) const ENOUGH_ERRORS: u64 = 5;

/// Counts of how calls ended. Bad requests, cache hits and callers who left are not among them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Outcomes {
    pub(crate) succeeded: u64,
    pub(crate) failed: u64,
    pub(crate) timed_out: u64,
    pub(crate) rejected: u64,
    pub(crate) short_circuited: u64,
    /// The dependency asked for fewer calls.
    pub(crate) throttled: u64,
    /// They failed only because a command nested in them refused a call.
    pub(crate) passed_on: u64,
    /// How many of the errors had a fallback that failed or was refused.
    pub(crate) fallback_failed: u64,
}

impl Outcomes {
    pub(crate) fn errors(self) -> u64 {
        self.failed
            + self.timed_out
            + self.rejected
            + self.short_circuited
            + self.throttled
            + self.passed_on
    }

    pub(crate) fn calls(self) -> u64 {
        self.succeeded + self.errors()
    }

    fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            succeeded: by(self.succeeded, other.succeeded),
            failed: by(self.failed, other.failed),
            timed_out: by(self.timed_out, other.timed_out),
            rejected: by(self.rejected, other.rejected),
            short_circuited: by(self.short_circuited, other.short_circuited),
            throttled: by(self.throttled, other.throttled),
            passed_on: by(self.passed_on, other.passed_on),
            fallback_failed: by(self.fallback_failed, other.fallback_failed),
        }
    }

    /// Whether these calls had far fewer errors than the `earlier` ones would lead one to expect.
    fn is_better_than(self, earlier: Self) -> bool {
        let expected = earlier.errors() as f64 / earlier.calls() as f64 * self.calls() as f64;
        expected >= (ENOUGH_ERRORS + 2 * self.errors()) as f64
    }
}

impl Add for Outcomes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for Outcomes {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

#[derive(Clone, Copy, Debug)]
struct Slice {
    begun: Timestamp,
    /// The totals then.
    before: Outcomes,
    admitted_before: u64,
}

/// The last slices, newest first. There are none while no call ends or hangs.
#[derive(Debug)]
pub(super) struct Slices(VecDeque<Slice>);

impl Slices {
    pub(super) fn new() -> Self {
        Self(VecDeque::with_capacity(SLICES))
    }

    pub(super) fn begin(&mut self, now: Timestamp, totals: Outcomes, admitted: u64) {
        self.0.truncate(SLICES - 1);
        self.0.push_front(Slice {
            begun: now,
            before: totals,
            admitted_before: admitted,
        });
    }

    /// How many calls had been admitted by `time`, at least.
    pub(super) fn admitted_by(&self, time: Timestamp) -> u64 {
        let slice = self.0.iter().find(|it| it.begun <= time);
        slice.map_or(0, |it| it.admitted_before)
    }

    /// The calls of ever longer spans of time that end now, up to `window`, with their lengths.
    pub(super) fn spans(
        &self,
        now: Timestamp,
        totals: Outcomes,
        window: Nanos,
    ) -> impl Iterator<Item = (Nanos, Outcomes)> + Clone {
        let within = self.0.iter().take_while(move |it| now - it.begun < window);
        within.map(move |it| (now - it.begun, totals - it.before))
    }

    /// The calls of the present, and all that ended within `window`.
    ///
    /// The present is the last second. While it holds too few errors to go by, it reaches further
    /// back, but never into a time that was clearly worse.
    pub(super) fn read(
        &self,
        now: Timestamp,
        totals: Outcomes,
        window: Nanos,
    ) -> (Outcomes, Outcomes) {
        let spans = self.spans(now, totals, window);
        let whole = spans.clone().last().unwrap_or_default().1;
        let is_enough = |calls: &Outcomes| calls.errors() >= ENOUGH_ERRORS;
        let is_present = |&(length, calls): &(Nanos, Outcomes)| {
            let mut earlier = spans.clone().map(|(_, longer)| longer - calls);
            length >= SHORTEST_PRESENT
                && (is_enough(&calls)
                    || calls.is_better_than(earlier.find(is_enough).unwrap_or(whole - calls)))
        };
        let present = (whole.errors() > 0).then(|| spans.clone().find(is_present));
        (present.flatten().map_or(whole, |(_, calls)| calls), whole)
    }
}
