//! Adds up the successes of a round, with no lock.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use super::estimates::{Pace, Round};
use crate::support::{Nanos, Timestamp};

/// The low bits of a word count the successes, and the rest add up their loads.
const COUNT_BITS: u32 = 24;
/// Coarse enough that the squares of a round of slow calls fit in a word.
const GRAIN: Nanos = Nanos(1 << 14);

/// How many calls were in flight as one began, itself included, in sixteenths of a call.
#[derive(Clone, Copy, Debug)]
pub(in crate::semaphore) struct Load(pub(in crate::semaphore) u32);

impl Load {
    const PARTS: u32 = 16;
    pub(super) const LEAST: f64 = 1.0 / Self::PARTS as f64;

    #[inline]
    pub(in crate::semaphore) fn of_calls(calls: usize) -> Self {
        Self((calls as u32).saturating_mul(Self::PARTS))
    }

    pub(super) fn of_limit(limit: f64) -> Self {
        Self((limit / Self::LEAST).round() as u32)
    }
}

#[derive(Debug, Default)]
pub(super) struct Tally {
    count_and_load: AtomicU64,
    nanos: AtomicU64,
    /// The squares of the latencies, in units of [`GRAIN`].
    squares: AtomicU64,
    answers_needed: AtomicU64,
    /// When the round may end, if it has enough answers, and when it ends whatever it has.
    earliest_end: AtomicI64,
    latest_end: AtomicI64,
}

impl Tally {
    /// Returns whether the round is over.
    #[inline]
    pub(super) fn add(&self, now: Timestamp, took: Nanos, load: Load) -> bool {
        self.nanos.fetch_add(took.0.unsigned_abs(), Relaxed);
        let grains = (took.0 / GRAIN.0).unsigned_abs();
        self.squares.fetch_add(grains.wrapping_mul(grains), Relaxed);
        let call = u64::from(load.0) << COUNT_BITS | 1;
        let before = self.count_and_load.fetch_add(call, Relaxed);
        self.is_over_with(now, count(before) + 1)
    }

    pub(super) fn is_over(&self, now: Timestamp, other_answers: u64) -> bool {
        self.is_over_with(
            now,
            count(self.count_and_load.load(Relaxed)) + other_answers,
        )
    }

    #[inline]
    fn is_over_with(&self, now: Timestamp, answers: u64) -> bool {
        let end = match answers < self.answers_needed.load(Relaxed) {
            true => &self.latest_end,
            false => &self.earliest_end,
        };
        // A round also ends well before its count could run into the loads.
        now.0 >= end.load(Relaxed) || answers >= 1 << (COUNT_BITS - 4)
    }

    /// Moves the successes into `round`.
    pub(super) fn take(&self, round: &mut Round) {
        let count_and_load = self.count_and_load.swap(0, Relaxed);
        let (nanos, squares) = (self.nanos.swap(0, Relaxed), self.squares.swap(0, Relaxed));
        round.successes = count(count_and_load) as f64;
        let mean = |sum: u64| sum as f64 / round.successes;
        round.pace = Pace {
            // Never zero, since the rule divides by it.
            latency: mean(nanos.max(1)) / 1e9,
            load: mean(count_and_load >> COUNT_BITS) * Load::LEAST,
        };
        round.square = mean(squares) * GRAIN.as_seconds().powi(2);
    }

    pub(super) fn begin(&self, answers: u64, earliest_end: Timestamp, latest_end: Timestamp) {
        self.answers_needed.store(answers, Relaxed);
        self.earliest_end.store(earliest_end.0, Relaxed);
        self.latest_end.store(latest_end.0, Relaxed);
    }
}

#[inline]
fn count(count_and_load: u64) -> u64 {
    count_and_load & ((1 << COUNT_BITS) - 1)
}
