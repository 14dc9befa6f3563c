//! The search for the quota's rate.
//!
//! At two throttled calls the quota was used up, so the rate of the calls accepted between them
//! *is* the quota. Slowing down to it is a test: if the throttled calls were one caller's own, their
//! share does not fall, and the cut is undone.

use crate::support::{Nanos, Timestamp};

/// A round measures the quota from at least this many accepted calls, and this long.
const LEAST_ACCEPTED: f64 = 10.0;
const SHORTEST_ROUND: Nanos = Nanos::from_millis(50);
/// Fewer throttled calls than this, or a smaller share, are not worth slowing down for.
pub(super) const LEAST_THROTTLED: f64 = 8.0;
const HARMLESS_SHARE: f64 = 1.0 / 30.0;
/// Under a known quota, a share as large as this calls for a new test.
const GRAVE_SHARE: f64 = 0.25;
/// A test runs below the measured rate by as much as that may be wrong.
const TEST_RATE: f64 = 0.9;
/// A test asks whether the share is as it was, or is this much of it. It ends when one of those is
/// `TEST_ODDS` times as likely as the other.
const TEST_FALL: f64 = 1.0 / 8.0;
const TEST_ODDS: f64 = 300.0;
/// After a test that failed, the next waits for `LEAST_REST`, and for this many times its length.
const RESTS_PER_TEST: f64 = 100.0;
pub(super) const LEAST_REST: Nanos = Nanos::from_millis(10_000);
/// Each round begins just below the quota, and its rate rises ever faster: by `RISE` after about
/// `PROBE_EVERY` calls for each that the last round lost. So a raised quota is soon found.
const ROUND_START: f64 = 0.97;
const RISE: f64 = 0.125;
const PROBE_EVERY: f64 = 50.0;
/// The least time, in seconds, in which the rate rises by `RISE`. A quicker
/// rise would outrun the answers that are to stop it.
const SHORTEST_STRIDE: f64 = 0.5;
/// If the measure falls by more than `FALL` in `MOST_FALLS` rounds running, it is following our own
/// cuts and no quota. One fall is enough if watching is cheap: its share was not grave, and it lost
/// fewer calls than `CHEAP_ROUND`.
const FALL: f64 = 0.05;
const MOST_FALLS: u8 = 3;
const CHEAP_ROUND: f64 = 50.0;

/// The calls sent after some moment.
#[derive(Clone, Copy, Debug)]
struct Round {
    since: Timestamp,
    accepted: f64,
    throttled: f64,
}

impl Round {
    fn after(since: Timestamp) -> Self {
        Self {
            since,
            accepted: 0.0,
            throttled: 0.0,
        }
    }
}

/// What a round found: the calls accepted in a second, and the share that was throttled.
#[derive(Clone, Copy, Debug)]
struct Measure {
    rate: f64,
    share: f64,
    throttled: f64,
}

#[derive(Clone, Copy, Debug)]
struct Quota {
    rate: f64,
    /// The rate has risen by [`RISE`] after this many calls.
    stride: f64,
    /// In how many rounds running the rate has fallen. At `most_falls` the quota is forgotten.
    falls: u8,
    most_falls: u8,
}

impl Quota {
    /// Takes up what a later round has found.
    fn follow(&mut self, round: Measure) {
        // With few calls throttled, the quota may have gone unused for part of the round.
        let rate = match round.share < HARMLESS_SHARE {
            true => round.rate.max(self.rate),
            false => round.rate,
        };
        let has_fallen = rate < (1.0 - FALL) * self.rate;
        self.falls = if has_fallen { self.falls + 1 } else { 0 };
        let lost = (round.throttled).min((LEAST_THROTTLED * round.throttled).sqrt());
        let stride = (PROBE_EVERY * lost).clamp(self.stride / 2.0, self.stride * 2.0);
        self.stride = stride.max(rate * SHORTEST_STRIDE);
        self.rate = rate;
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum Test {
    #[default]
    None,
    /// The test begins when a call is accepted. Until then the quota may be used up at any rate.
    Due(Measure),
    Running(Measure),
}

#[derive(Debug, Default)]
pub(in crate::rate_limit) struct Search {
    round: Option<Round>,
    test: Test,
    quota: Option<Quota>,
    rests_until: Option<Timestamp>,
}

impl Search {
    /// The calls a second that the dependency has been shown to accept.
    pub(in crate::rate_limit) fn quota(&self) -> Option<f64> {
        self.quota.map(|quota| quota.rate)
    }

    /// Whether what holds calls back now may be undone in a moment.
    pub(in crate::rate_limit) fn is_testing(&self) -> bool {
        !matches!(self.test, Test::None)
    }

    /// The calls a second to send now, if there is a limit.
    pub(super) fn rate(&self) -> Option<f64> {
        if let Test::Running(measure) = self.test {
            return Some(TEST_RATE * measure.rate);
        }
        let strides = self.round.map_or(0.0, |round| round.accepted) / self.quota?.stride;
        Some(self.quota?.rate * (ROUND_START + RISE * strides * strides))
    }

    /// Stops slowing calls down, and watches anew.
    pub(super) fn undo(&mut self) {
        (self.round, self.test, self.quota) = (None, Test::None, None);
    }

    /// Takes the calls in the order in which they were sent.
    pub(super) fn record(&mut self, now: Timestamp, sent: Timestamp, is_throttled: bool) {
        let Some(round) = self.round.as_mut().filter(|round| sent >= round.since) else {
            if self.round.is_none() && is_throttled {
                self.round = Some(Round::after(sent));
            }
            return;
        };
        match is_throttled {
            true => round.throttled += 1.0,
            false => round.accepted += 1.0,
        }
        let round = *round;
        match self.test {
            Test::None if is_throttled => self.measure(round, sent),
            Test::Due(measure) if !is_throttled => {
                self.test = Test::Running(measure);
                self.round = Some(Round::after(now + Nanos(1)));
            }
            Test::Running(before) => self.weigh(round, before, now),
            _ => {}
        }
    }

    fn measure(&mut self, round: Round, end: Timestamp) {
        if round.accepted < LEAST_ACCEPTED || end - round.since < SHORTEST_ROUND {
            return;
        }
        let rate = round.accepted / (end - round.since).as_seconds();
        let share = round.throttled / (round.accepted + round.throttled);
        let measure = Measure {
            rate,
            share,
            throttled: round.throttled,
        };
        let is_sure = round.throttled >= LEAST_THROTTLED;
        // Two standard deviations below the share that was seen.
        let least_share = share * (1.0 - 2.0 / round.throttled.sqrt());
        match &mut self.quota {
            Some(_) if share >= GRAVE_SHARE && is_sure => self.test = Test::Due(measure),
            Some(quota) => {
                quota.follow(measure);
                self.quota.take_if(|quota| quota.falls >= quota.most_falls);
            }
            None if share < HARMLESS_SHARE || Some(end) < self.rests_until => {}
            None if is_sure && least_share >= HARMLESS_SHARE => self.test = Test::Due(measure),
            None => return,
        }
        self.round = Some(Round::after(end));
    }

    /// A step of Wald's sequential test.
    fn weigh(&mut self, round: Round, before: Measure, now: Timestamp) {
        let (same, fallen) = (before.share, TEST_FALL * before.share);
        let against = round.throttled * (same / fallen).ln()
            + round.accepted * ((1.0 - same) / (1.0 - fallen)).ln();
        if against > TEST_ODDS.ln() {
            // A quota that has changed within the last round fails a test too, and needs no rest.
            if self.quota.is_none() {
                let rest = Nanos::from_seconds(RESTS_PER_TEST * (now - round.since).as_seconds());
                self.rests_until = Some(now + rest.max(LEAST_REST));
            }
            self.undo();
        } else if against < -TEST_ODDS.ln() {
            let is_cheap = before.share < GRAVE_SHARE && before.throttled < CHEAP_ROUND;
            self.test = Test::None;
            self.quota = Some(Quota {
                rate: before.rate,
                stride: PROBE_EVERY.max(before.rate * SHORTEST_STRIDE),
                falls: 0,
                most_falls: if is_cheap { 1 } else { MOST_FALLS },
            });
            self.round = Some(Round::after(now));
        }
    }
}
