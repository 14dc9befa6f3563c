//! Holds a condition steady while the share of errors is.
//!
//! In a few seconds of calls, a steady 5% of errors is now 0% and now 25%. A *spell* is the time
//! since that share last changed by more than chance explains, and its calls give a truer figure.

use super::{
    Condition, Outcomes,
    outcomes::{ENOUGH_ERRORS, SLICE},
};
use crate::support::{Nanos, Timestamp};

/// A younger spell tells no more than the latest calls do.
const YOUNGEST: Nanos = Nanos::from_millis(5000);
/// A spell is over when no call has gone wrong for this long, however few calls there were.
const LONGEST_LULL: Nanos = Nanos::from_millis(30_000);
/// A spell remembers between one and two of these, so that it follows a slow drift.
const MEMORY: Nanos = Nanos::from_millis(60_000);

/// The calls of a spell that has lasted, and the condition that they have earned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Steady {
    pub(super) calls: Outcomes,
    pub(super) condition: Condition,
    pub(super) age: Nanos,
}

#[derive(Debug)]
pub(super) struct Spell {
    began: Timestamp,
    /// The totals where its memory begins.
    before: Outcomes,
    /// Where its memory will begin next, and when that was noted.
    next: (Timestamp, Outcomes),
    /// When it first saw the latest total of errors, and that total.
    last_error: (Timestamp, u64),
    condition: Option<Condition>,
}

impl Spell {
    pub(super) fn beginning(now: Timestamp, totals: Outcomes) -> Self {
        Self {
            began: now,
            before: totals,
            next: (now, totals),
            last_error: (now, totals.errors()),
            condition: None,
        }
    }

    /// `recent` are the calls of each of the last spans of time, with their lengths.
    pub(super) fn follow(
        &mut self,
        now: Timestamp,
        totals: Outcomes,
        recent: impl Iterator<Item = (Nanos, Outcomes)>,
    ) -> Option<Steady> {
        if now - self.next.0 >= MEMORY {
            (self.before, self.next) = (self.next.1, (now, totals));
        }
        if totals.errors() != self.last_error.1 {
            self.last_error = (now, totals.errors());
        }
        let (age, calls) = (now - self.began, totals - self.before);
        // Each slice is another chance of a fluke, so an older spell takes more evidence to end.
        let slices = age.min(MEMORY).0 as f64 / SLICE.0 as f64;
        let enough_evidence = 4.0 + 2.0 * slices.max(1.0).ln();
        let mut within = recent.take_while(|&(length, _)| length < age).peekable();
        let is_quiet =
            (within.peek().is_none() && age >= YOUNGEST) || now - self.last_error.0 >= LONGEST_LULL;
        if is_quiet
            || within.any(|(_, last)| evidence_of_change(calls - last, last) >= enough_evidence)
        {
            *self = Self::beginning(now, totals);
            return None;
        }
        let fewest_errors = self.condition.map_or(ENOUGH_ERRORS, |_| 1);
        let is_telling = age >= YOUNGEST && calls.errors() >= fewest_errors;
        self.condition = is_telling.then(|| Condition::after(self.condition, calls));
        self.condition.map(|condition| Steady {
            calls,
            condition,
            age,
        })
    }
}

/// The logarithm of how much likelier these calls are with a share of errors each than with one.
fn evidence_of_change(earlier: Outcomes, later: Outcomes) -> f64 {
    log_likelihood(earlier) + log_likelihood(later) - log_likelihood(earlier + later)
}

fn log_likelihood(calls: Outcomes) -> f64 {
    let term = |count: u64| match count {
        0 => 0.0,
        _ => count as f64 * (count as f64 / calls.calls() as f64).ln(),
    };
    term(calls.errors()) + term(calls.succeeded)
}
