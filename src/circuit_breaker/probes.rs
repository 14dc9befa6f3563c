//! When an open adaptive breaker lets a call through, to learn whether the dependency is back.
//!
//! Probes do not wait for each other, since one that hangs would hold up the recovery.

use crate::support::{Nanos, Timestamp};

const SHORTEST_GAP: Nanos = Nanos::from_millis(100);
/// Under heavy traffic, a probe follows this many refusals.
const REFUSALS_PER_PROBE: i64 = 40;
/// Under light traffic, the gap is this part of the time that the circuit has been open.
const PARTS_OF_THE_OUTAGE: i64 = 5;
const LONGEST_GAP: Nanos = Nanos::from_millis(60_000);
/// If no call comes for this long after a probe is due, the outage may be long over.
const STALE_AFTER: Nanos = Nanos::from_millis(5000);
/// One bad request may never have reached the dependency. So many in a row show that it answers.
const BAD_REQUESTS_TO_CLOSE: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub(super) struct Probes {
    opened: Timestamp,
    last: Timestamp,
    refusals_to_go: i64,
    /// Every call is a probe, until one fails.
    is_stale: bool,
    bad_requests_in_a_row: u32,
    /// A bad request has ended since the last probe began. If none has, that probe may hang.
    has_bad_request: bool,
}

impl Probes {
    pub(super) fn new(opened: Timestamp) -> Self {
        Self {
            opened,
            last: opened,
            refusals_to_go: REFUSALS_PER_PROBE,
            is_stale: false,
            bad_requests_in_a_row: 0,
            has_bad_request: false,
        }
    }

    /// When the next probe is due, unless more calls come first.
    pub(super) fn due(&self) -> Timestamp {
        if self.is_stale {
            return self.last;
        }
        let gap = match self.refusals_to_go {
            0 => Nanos::ZERO,
            _ => (self.last - self.opened) / PARTS_OF_THE_OUTAGE,
        };
        self.last + gap.clamp(SHORTEST_GAP, LONGEST_GAP)
    }

    /// How long until the next probe, if calls keep coming as they have since the last.
    pub(super) fn expected_in(&self, now: Timestamp) -> Nanos {
        let refused = REFUSALS_PER_PROBE - self.refusals_to_go;
        let by_time = self.due() - now;
        if refused == 0 {
            return by_time;
        }
        let by_count = ((now - self.last) / refused).0 * self.refusals_to_go;
        by_time.min(Nanos(by_count).max(self.last + SHORTEST_GAP - now))
    }

    /// Whether the call that comes `now` is a probe.
    pub(super) fn admit(&mut self, now: Timestamp) -> bool {
        self.is_stale |= now >= self.due() + STALE_AFTER;
        let is_due = now >= self.due();
        if is_due {
            (self.last, self.refusals_to_go) = (now, REFUSALS_PER_PROBE);
            if !std::mem::take(&mut self.has_bad_request) {
                self.bad_requests_in_a_row = 0;
            }
        } else {
            self.refusals_to_go = (self.refusals_to_go - 1).max(0);
        }
        is_due
    }

    pub(super) fn record_failure(&mut self) {
        (self.is_stale, self.bad_requests_in_a_row) = (false, 0);
    }

    /// Returns whether the circuit may close.
    pub(super) fn add_bad_request(&mut self) -> bool {
        self.has_bad_request = true;
        self.bad_requests_in_a_row += 1;
        self.bad_requests_in_a_row >= BAD_REQUESTS_TO_CLOSE
    }

    /// A probe has shown nothing, so the next comes as soon as it may.
    pub(super) fn try_again(&mut self) {
        self.refusals_to_go = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp(0) + Nanos::from_millis(millis)
    }

    /// Just after a probe, 10 s into an outage.
    fn probes() -> Probes {
        let mut probes = Probes::new(at(0));
        assert!(probes.admit(at(5000)) && probes.admit(at(10_000)));
        probes
    }

    #[test]
    fn the_next_probe_is_expected_sooner_the_faster_calls_come() {
        for (refusals, after, expected) in
            [(0, 500, 1500), (1, 500, 1500), (10, 100, 300), (20, 20, 80)]
        {
            let (mut probes, now) = (probes(), at(10_000 + after));
            assert!((0..refusals).all(|_| !probes.admit(now)));
            assert_eq!(probes.expected_in(now), Nanos::from_millis(expected));
        }
    }

    #[test]
    fn a_probe_that_showed_nothing_is_soon_followed_by_another() {
        let mut probes = probes();
        assert_eq!(probes.due(), at(12_000));
        probes.try_again();
        assert_eq!(probes.due(), at(10_100));
    }
}
