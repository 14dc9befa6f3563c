//! Finds a quota that nobody stated, from the calls that the dependency throttles.
//!
//! The pacer sleeps until a call is throttled, so it costs other calls nothing.

mod answers;
mod exhaustion;
mod search;

pub(super) use answers::QuotaAnswer;
use answers::{Answers, Sent};
use exhaustion::Exhaustion;
use search::{LEAST_REST, LEAST_THROTTLED, Search};

use crate::support::{Nanos, Timestamp};

/// After this long with no call throttled or held back, the quota is forgotten.
const MEMORY: Nanos = Nanos::from_millis(300_000);
/// How much of the rate that went unused can be made up for, as after a timer that was late.
const SLACK: Nanos = Nanos::from_millis(10);
const SLACK_CALLS: f64 = 2.0;
/// The most that a test puts off its first call.
const LONGEST_LEAD: Nanos = Nanos::from_millis(500);

/// The tenant that has had the latest throttled calls.
#[derive(Clone, Copy, Debug)]
struct Suspect {
    tenant: u64,
    throttled: f64,
    another_was_accepted: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Pacer {
    answers: Answers,
    pub(super) search: Search,
    exhaustion: Exhaustion,
    suspect: Option<Suspect>,
    next_call: Option<Timestamp>,
    /// When a call was last throttled or held back. `None` while the pacer sleeps.
    last_needed: Option<Timestamp>,
}

impl Pacer {
    /// Whether the pacer needs to see each call.
    pub(super) fn is_awake(&self) -> bool {
        self.last_needed.is_some()
    }

    pub(super) fn sleep(&mut self) {
        *self = Self {
            answers: self.answers.emptied(),
            ..Self::default()
        };
    }

    /// The earliest that a call can be admitted, unless an answer changes that.
    pub(super) fn opens_at(&mut self, now: Timestamp) -> Timestamp {
        self.catch_up(now);
        let by_rate = self.search.rate().and(self.next_call);
        (by_rate.unwrap_or(Timestamp::LONG_AGO)).max(self.exhaustion.holds_until())
    }

    /// Call it only once the time that [`opens_at`](Self::opens_at) gave has come.
    pub(super) fn admit(&mut self, now: Timestamp) {
        self.next_call = self.search.rate().map(|rate| {
            let slack = SLACK.max(Nanos::from_seconds(SLACK_CALLS / rate));
            let due = self.next_call.unwrap_or(now);
            if due > now - slack / 2 {
                self.last_needed = Some(now);
            }
            due.max(now - slack) + Nanos::from_seconds(1.0 / rate)
        });
    }

    /// Gives the call's number, unless the pacer sleeps.
    pub(super) fn record_sent(&mut self, now: Timestamp, tenant: u64) -> Option<u64> {
        self.last_needed?;
        Some(self.answers.expect(Sent { at: now, tenant }))
    }

    pub(super) fn record(
        &mut self,
        now: Timestamp,
        number: Option<u64>,
        answer: QuotaAnswer,
        took: Nanos,
    ) {
        if answer != QuotaAnswer::Accepted {
            self.last_needed = Some(now);
        }
        self.answers.record(number, answer, took);
        self.catch_up(now);
    }

    fn catch_up(&mut self, now: Timestamp) {
        if self.last_needed.is_some_and(|at| now - at > MEMORY) {
            self.sleep();
        }
        while let Some((call, answer)) = self.answers.next(now) {
            let is_quota_known = self.search.quota().is_some();
            if self.is_one_tenants_own(call, answer) && !is_quota_known {
                self.exhaustion = Exhaustion::default();
                self.search.undo();
                continue;
            }
            match answer {
                QuotaAnswer::Accepted => self.exhaustion.record_accepted(call),
                QuotaAnswer::Throttled(asked) => {
                    (self.exhaustion).record_throttled(now, call, asked, is_quota_known)
                }
            }
            let was_unlimited = self.search.rate().is_none();
            self.search
                .record(now, call.at, answer != QuotaAnswer::Accepted);
            if let Some(rate) = self.search.rate().filter(|_| was_unlimited) {
                // The calls that went out since this one have drawn on the quota already.
                let drawn = Nanos::from_seconds((1 + self.answers.len()) as f64 / rate);
                self.next_call = Some(call.at + drawn.min(LONGEST_LEAD));
            }
        }
    }

    /// Whether only one tenant's calls are throttled, while another's are accepted. The quota is
    /// then that tenant's own, and no test is needed to show it.
    fn is_one_tenants_own(&mut self, call: Sent, answer: QuotaAnswer) -> bool {
        let is_suspect = self.suspect.is_some_and(|it| it.tenant == call.tenant);
        match (&mut self.suspect, answer) {
            (Some(suspect), QuotaAnswer::Accepted) if !is_suspect => {
                suspect.another_was_accepted = call.at
            }
            (_, QuotaAnswer::Accepted) => {}
            (Some(suspect), _) if is_suspect => suspect.throttled += 1.0,
            (suspect, _) => {
                *suspect = Some(Suspect {
                    tenant: call.tenant,
                    throttled: 1.0,
                    another_was_accepted: Timestamp::LONG_AGO,
                });
            }
        }
        self.suspect.is_some_and(|it| {
            it.tenant != 0
                && it.throttled >= LEAST_THROTTLED
                && call.at - it.another_was_accepted < LEAST_REST
        })
    }
}
