//! When a call has been slow enough to be sent a second time, and whether that has been helping.

use std::{
    array,
    sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
};

use super::budget::{ATTEMPT, AttemptBudget};
use crate::support::{AtomicNanos, Nanos};

/// How many recent calls the delay is taken from, and how often that is done.
const RECENT: usize = 1024;
const UPDATE_EVERY: usize = 64;
/// A call is hedged when it is among the slowest one in this many.
const ONE_IN: usize = 50;
/// Calls pay for one hedge in a hundred, and a hedge that wins in the usual time pays for more. In a
/// general slowdown none does, so hedges fall to that one in a hundred.
const EARNED_BY_A_CALL: i64 = ATTEMPT / 100;
const EARNED_BY_A_WIN: i64 = 3 * ATTEMPT;
const MOST_SAVED: i64 = 20;
/// The last few hedges are kept for calls that are twice as late, which are the likeliest to win.
const RESERVED: i64 = 5;

pub(super) struct Hedging {
    /// How long the last calls took, in microseconds.
    recent: [AtomicU32; RECENT],
    calls: AtomicUsize,
    /// Zero until enough calls have ended.
    delay: AtomicNanos,
    budget: AttemptBudget,
}

impl Hedging {
    pub(super) fn new() -> Self {
        Self {
            recent: [const { AtomicU32::new(0) }; RECENT],
            calls: AtomicUsize::new(0),
            delay: AtomicNanos::default(),
            budget: AttemptBudget::new(MOST_SAVED / 2),
        }
    }

    pub(super) fn delay(&self) -> Option<Nanos> {
        let delay = Some(self.delay.get()).filter(|&delay| delay > Nanos::ZERO)?;
        Some(match self.budget.holds(RESERVED) {
            true => delay,
            false => delay + delay,
        })
    }

    pub(super) fn pay_for_hedge(&self) -> bool {
        self.budget.spend()
    }

    /// `hedge_took` is the hedge's own time, if the answer is the hedge's.
    pub(super) fn record_answer(&self, took: Nanos, hedge_took: Option<Nanos>) {
        let has_helped = hedge_took.is_some_and(|took| took <= self.delay.get());
        let prize = if has_helped { EARNED_BY_A_WIN } else { 0 };
        self.budget.earn(EARNED_BY_A_CALL + prize, MOST_SAVED);
        let calls = self.calls.fetch_add(1, Relaxed).wrapping_add(1);
        let micros = u32::try_from(took.0 / 1000).unwrap_or(u32::MAX);
        self.recent[calls.wrapping_sub(1) % RECENT].store(micros, Relaxed);
        if calls.is_multiple_of(UPDATE_EVERY) {
            self.update_delay(calls.clamp(UPDATE_EVERY, RECENT));
        }
    }

    #[cold]
    fn update_delay(&self, count: usize) {
        let mut times: [u32; RECENT] = array::from_fn(|index| self.recent[index].load(Relaxed));
        let (_, &mut micros, _) = times[..count].select_nth_unstable(count - 1 - count / ONE_IN);
        // The delay is just beyond that time, so that calls which take exactly that long are not late.
        self.delay.set(Nanos((i64::from(micros) + 1) * 1000).into());
    }
}
