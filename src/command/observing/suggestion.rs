//! Suggests a timeout from the time that the dependency's answers needed.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crate::support::Nanos;

/// A suggestion leaves out fewer than one call in this many.
pub(super) const ONE_IN: u64 = 1000;
const STEPS: usize = 43;

/// The timeouts that may be suggested: 300 ms, 400 ms and so on, each with one significant digit,
/// up to 9,000 s. The first outlasts a lost packet, which TCP sends again after 200 ms.
fn timeout_at(step: usize) -> Duration {
    let (digit, power) = ((step as u64 + 2) % 9 + 1, (step as u32 + 2) / 9);
    Duration::from_millis(digit * 100 * 10_u64.pow(power))
}

/// How many answers need each timeout. Successes are kept apart, so that a flood of quick errors
/// cannot make the slow ones seem rare.
pub(super) struct AnswerTimes {
    successes: [AtomicU64; STEPS],
    errors: [AtomicU64; STEPS],
}

impl AnswerTimes {
    pub(super) fn new() -> Self {
        Self {
            successes: [const { AtomicU64::new(0) }; STEPS],
            errors: [const { AtomicU64::new(0) }; STEPS],
        }
    }

    pub(super) fn record(&self, needed: Nanos, is_success: bool) {
        let with_headroom = Duration::from(needed + needed);
        let step = (0..STEPS).find(|&step| timeout_at(step) >= with_headroom);
        let counts = match is_success {
            true => &self.successes,
            false => &self.errors,
        };
        counts[step.unwrap_or(STEPS - 1)].fetch_add(1, Relaxed);
    }

    pub(super) fn successes(&self) -> u64 {
        self.successes.iter().map(|it| it.load(Relaxed)).sum()
    }

    pub(super) fn suggest(&self) -> Option<Duration> {
        let step_for = |counts: &[AtomicU64; STEPS]| {
            let counts = counts.each_ref().map(|it| it.load(Relaxed));
            let (all, mut slowest) = (counts.iter().sum::<u64>(), 0);
            counts.iter().rposition(|count| {
                slowest += count;
                slowest > 0 && slowest * ONE_IN >= all
            })
        };
        let step = step_for(&self.successes).max(step_for(&self.errors));
        step.map(timeout_at)
    }
}
