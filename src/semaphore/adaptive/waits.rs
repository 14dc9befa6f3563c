//! What becomes of a call that finds the limit full.
//!
//! The call waits on our side, so a limit that is too low costs latency and no calls. A call is
//! refused only on evidence of a queue or a hang. If none shows in time, the call is sent beyond
//! the limit.

use super::Adaptive;
use crate::support::{Nanos, Timestamp};

/// Nearly all calls end within this many times the average latency.
const SLOWEST: f64 = 1.7;
/// After a cut, calls soon take no more than this many times what quick leaders do, whatever the
/// last ones took.
const AFTER_A_CUT: f64 = 1.5;
/// A waiting call asks to be sent beyond the limit each time this share of a timeout has passed.
const GLANCE: f64 = 0.1;
/// A queue shows itself within this many latencies.
const LATENCIES_TO_SHOW: f64 = 3.0;
/// If nothing has moved for this share of a timeout, the permits may be held by calls that will not
/// end soon: long uploads, or work that was left to finish.
const STANDSTILL: f64 = 0.5;

impl Adaptive {
    /// The time that a call must have left to be worth sending.
    pub(crate) fn needed(&self, now: Timestamp) -> Nanos {
        let gauge = &self.gauge;
        let latency = match gauge.has_evidence(now) {
            true => gauge.latency.get().min(AFTER_A_CUT * gauge.base_plus(1.0)),
            false => 0.0,
        };
        Nanos::from_seconds(SLOWEST * latency).max(gauge.in_timeouts(GLANCE))
    }

    /// Whether a call that has waited for so long, and had `time_left` as it came, is to be sent
    /// beyond the limit.
    pub(crate) fn excuses(&self, now: Timestamp, waited: Nanos, time_left: Nanos) -> bool {
        let gauge = &self.gauge;
        if gauge.has_evidence(now) {
            return now - gauge.last_progress.get() >= gauge.in_timeouts(STANDSTILL);
        }
        let (latency, waited) = (gauge.latency.get(), waited.as_seconds());
        let time_left = (time_left.finite()).map_or(gauge.timeout(), Nanos::as_seconds);
        let can_wait_for_next_glance = waited + GLANCE * time_left + SLOWEST * latency < time_left;
        waited >= LATENCIES_TO_SHOW * latency || !can_wait_for_next_glance
    }
}
