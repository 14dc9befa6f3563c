//! Puts the dependency's answers back into the order in which the calls were sent.
//!
//! A throttled call is answered quickly, and an accepted one may take long. So a call counts as
//! accepted once it is too old to be throttled.

use std::collections::VecDeque;

use crate::support::{Nanos, Timestamp};

/// Once this many calls are kept, the oldest counts as accepted even if it has no answer.
const MOST_UNANSWERED: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QuotaAnswer {
    /// Anything but a throttled call: the quota let it in.
    Accepted,
    /// Holds the wait that the dependency asked for, or zero.
    Throttled(Nanos),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sent {
    pub(super) at: Timestamp,
    pub(super) tenant: u64,
}

#[derive(Debug, Default)]
pub(super) struct Answers {
    calls: VecDeque<(Sent, Option<QuotaAnswer>)>,
    /// The number of the first of `calls`.
    first: u64,
    /// The longest that a throttled call has lately taken.
    slowest_throttled: Nanos,
}

impl Answers {
    pub(super) fn len(&self) -> usize {
        self.calls.len()
    }

    /// Gives the call's number.
    pub(super) fn expect(&mut self, call: Sent) -> u64 {
        self.calls.push_back((call, None));
        self.first + self.calls.len() as u64 - 1
    }

    pub(super) fn record(&mut self, number: Option<u64>, answer: QuotaAnswer, took: Nanos) {
        if answer != QuotaAnswer::Accepted {
            self.slowest_throttled = took.max(self.slowest_throttled - self.slowest_throttled / 16);
        }
        let index = number.and_then(|number| number.checked_sub(self.first));
        if let Some((_, known)) = index.and_then(|index| self.calls.get_mut(index as usize)) {
            *known = Some(answer);
        }
    }

    pub(super) fn next(&mut self, now: Timestamp) -> Option<(Sent, QuotaAnswer)> {
        let &(call, answer) = self.calls.front()?;
        let is_old = now - call.at > self.slowest_throttled + self.slowest_throttled;
        if answer.is_none() && !is_old && self.calls.len() < MOST_UNANSWERED {
            return None;
        }
        self.calls.pop_front();
        self.first += 1;
        Some((call, answer.unwrap_or(QuotaAnswer::Accepted)))
    }

    /// An empty list whose numbers go on from this one's, so that a late answer matches no new call.
    pub(super) fn emptied(&self) -> Self {
        Self {
            first: self.first + self.calls.len() as u64,
            ..Self::default()
        }
    }
}
