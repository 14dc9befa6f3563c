//! A stated rate: no span of one period ever holds more than so many calls.

use std::collections::VecDeque;

use crate::{
    support::{Nanos, Timestamp},
    waiting_room::Claim,
};

/// Calls that are sent within this fraction of a period share one record, which bounds the memory
/// at the cost of as small a part of the rate.
const GRAINS: i64 = 256;
/// Patient calls leave one part in so many of the allowance to calls that cannot wait.
const RESERVE: usize = 20;

/// Calls that were sent close together.
#[derive(Debug)]
struct Grain {
    first: Timestamp,
    last: Timestamp,
    calls: usize,
}

#[derive(Debug)]
pub(super) struct RateWindow {
    pub(super) calls: usize,
    pub(super) period: Nanos,
    /// The calls of the last period, oldest first.
    grains: VecDeque<Grain>,
    sent: usize,
    /// When the calls so far would have been admitted at an even pace.
    even_pace: Timestamp,
}

impl RateWindow {
    pub(super) fn new(calls: usize, period: Nanos) -> Self {
        Self {
            calls: calls.min(i64::MAX as usize),
            period,
            grains: VecDeque::new(),
            sent: 0,
            even_pace: Timestamp::LONG_AGO,
        }
    }

    pub(super) fn resize(&mut self, calls: usize, period: Nanos) {
        if (calls, period) != (self.calls, self.period) {
            (self.calls, self.period) = (calls, period);
            self.even_pace = Timestamp::LONG_AGO;
        }
    }

    pub(super) fn holds_a_call(&self, now: Timestamp) -> bool {
        (self.grains.back()).is_some_and(|newest| newest.last + self.period > now)
    }

    /// The earliest that a call can be admitted, unless one of the `unsent` is given back.
    pub(super) fn opens_at(&mut self, now: Timestamp, unsent: usize, claim: Claim) -> Timestamp {
        while let Some(oldest) = self.grains.front()
            && oldest.last + self.period <= now
        {
            self.sent -= oldest.calls;
            self.grains.pop_front();
        }
        // A patient call may be a quarter of a period ahead of an even pace, and a tenant's call half.
        // If they could use the whole allowance at once, others would get nothing for a period.
        let (reserved, by_pace) = match claim.is_patient {
            true => (self.calls / RESERVE, self.even_pace - self.period / 4),
            false if claim.tenant != 0 => (0, self.even_pace - self.period / 2),
            false => (0, Timestamp::LONG_AGO),
        };
        let (mut used, mut grains) = (self.sent + unsent, self.grains.iter());
        let mut by_count = Timestamp::LONG_AGO;
        while used >= self.calls - reserved {
            let Some(grain) = grains.next() else {
                return now + self.period;
            };
            (used, by_count) = (used - grain.calls, grain.last + self.period);
        }
        by_count.max(by_pace)
    }

    /// Call it only once the time that [`opens_at`](Self::opens_at) gave has come.
    pub(super) fn admit(&mut self, now: Timestamp, unsent: usize) {
        // What is left must last until the oldest calls are a period old.
        let renewed_in =
            (self.grains.front()).map_or(self.period, |it| it.last + self.period - now);
        let left = self.calls.saturating_sub(self.sent + unsent).max(1);
        let interval = (self.period / self.calls as i64).max(renewed_in / left as i64);
        self.even_pace = self.even_pace.clamp(now, now + self.period / 2) + interval;
    }

    pub(super) fn record_sent(&mut self, now: Timestamp) {
        self.sent += 1;
        match self.grains.back_mut() {
            Some(grain) if now - grain.first <= self.period / GRAINS => {
                (grain.last, grain.calls) = (grain.last.max(now), grain.calls + 1);
            }
            _ => self.grains.push_back(Grain {
                first: now,
                last: now,
                calls: 1,
            }),
        }
    }
}
