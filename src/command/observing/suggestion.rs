//! Suggests a timeout from the time that the dependency's answers needed.

use std::{
    array,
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
pub(super) struct AnswerTimes([[AtomicU64; STEPS]; 2]);

impl Default for AnswerTimes {
    fn default() -> Self {
        Self(array::from_fn(|_| array::from_fn(|_| AtomicU64::new(0))))
    }
}

impl AnswerTimes {
    pub(super) fn record(&self, needed: Nanos, is_success: bool) {
        let with_headroom = Duration::from(needed + needed);
        let step = (0..STEPS).find(|&step| timeout_at(step) >= with_headroom);
        self.0[usize::from(is_success)][step.unwrap_or(STEPS - 1)].fetch_add(1, Relaxed);
    }

    pub(super) fn successes(&self) -> u64 {
        self.0[usize::from(true)]
            .iter()
            .map(|it| it.load(Relaxed))
            .sum()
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
        self.0.iter().filter_map(step_for).max().map(timeout_at)
    }
}
