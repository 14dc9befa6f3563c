//! Which calls an open adaptive breaker lets through, to learn whether the dependency is back.
//!
//! The circuit fades, and does not snap shut: a silence that is only just unusual may be chance, and
//! then costs few calls. Probes do not wait for each other, since one that hangs would hold up the
//! recovery.

use crate::support::{Nanos, Timestamp};

/// The share of calls that pass as the circuit opens. The share then falls with the square of the
/// time without a success.
const FIRST_SHARE: f64 = 0.5;
/// However long the outage, there are this many probes in a timeout, so that recovery is quick.
const PROBES_IN_A_TIMEOUT: f64 = 6.0;
/// Under light traffic, those probes are held to this share of the calls.
const LARGEST_LASTING_SHARE: f64 = 1.0 / 6.0;
/// A balancer sends nothing to an open circuit. So a probe is also due when no call has come for
/// this share of the outage.
const QUIET_SHARE: f64 = 0.5;
/// If no call comes for this many timeouts, the outage may be long over.
const STALE_AFTER: f64 = 5.0;
/// A single bad request may never have reached the dependency, but this many in a row show that
/// the dependency answers.
const BAD_REQUESTS_TO_CLOSE: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub(super) struct Probes {
    opened: Timestamp,
    /// The longest usual gap between successes, in seconds.
    usual: f64,
    /// In seconds.
    timeout: f64,
    last_call: Timestamp,
    /// Each call earns a share of a probe, and a whole one admits a call.
    credit: f64,
    /// No call came for `STALE_AFTER` timeouts, so every call is a probe until one fails.
    is_stale: bool,
    bad_requests_in_a_row: u32,
    /// A bad request has ended since the last probe began. If none has, that probe may hang.
    has_bad_request: bool,
}

impl Probes {
    pub(super) fn new(opened: Timestamp, usual: Nanos, timeout: Nanos) -> Self {
        Self {
            opened,
            usual: usual.as_seconds(),
            timeout: timeout.as_seconds(),
            last_call: opened,
            credit: 0.0,
            is_stale: false,
            bad_requests_in_a_row: 0,
            has_bad_request: false,
        }
    }

    /// When the next probe is due, unless calls come first.
    pub(super) fn due(&self) -> Timestamp {
        if self.is_stale {
            return self.last_call;
        }
        let outage = (self.last_call - self.opened).as_seconds() + self.usual;
        let quiet = (QUIET_SHARE * outage).min(STALE_AFTER * self.timeout);
        self.last_call + Nanos::from_seconds(quiet)
    }

    /// How long until the next probe, if calls keep coming.
    pub(super) fn expected_in(&self, now: Timestamp) -> Nanos {
        let under_traffic = (1.0 - self.credit) * self.timeout / PROBES_IN_A_TIMEOUT;
        (self.due() - now).min(Nanos::from_seconds(under_traffic))
    }

    /// Whether the call that comes `now` is a probe.
    pub(super) fn admit(&mut self, now: Timestamp) -> bool {
        let quiet = (now - self.last_call).as_seconds() / self.timeout;
        let silence = 1.0 + (now - self.opened).as_seconds() / self.usual;
        let lasting_share = (quiet * PROBES_IN_A_TIMEOUT).min(LARGEST_LASTING_SHARE);
        self.credit += lasting_share.max(FIRST_SHARE / (silence * silence));
        self.is_stale |= quiet >= STALE_AFTER;
        let is_probe = self.credit >= 1.0 || now >= self.due();
        self.last_call = now;
        if is_probe {
            self.credit = (self.credit - 1.0).max(0.0);
            if !std::mem::take(&mut self.has_bad_request) {
                self.bad_requests_in_a_row = 0;
            }
        }
        is_probe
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
}
