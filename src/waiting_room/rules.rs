//! How long a call may wait, and when a line has become too long to join.

use crate::support::{Nanos, Timestamp};

/// A call may always wait for this share of its time, however slow the dependency is. It waits
/// longer only if there is evidence that the dependency has a queue.
const SHORT_WAIT: f64 = 0.1;
/// A line that has refused nobody lately takes calls until its head has used this share of its
/// longest wait. So a burst that can be served in time is served.
const FULLEST: f64 = 0.8;
/// How much shorter a line is kept if it refuses every call. A long line in a lasting overload
/// serves no more calls, and only makes each of them wait.
const TIGHTENING: f64 = 50.0;
/// For how many timeouts a line remembers its refusals.
const MEMORY: f64 = 3.0;
/// Stands in for the time left of a call that has no deadline.
const USUAL_TIMEOUT: Nanos = Nanos::from_millis(1000);
/// A call with no deadline is also taken to have at least this many times the time that calls need.
const USUAL_HEADROOM: f64 = 10.0;

fn times(factor: f64, length: Nanos) -> Nanos {
    Nanos((factor * length.0 as f64).round() as i64)
}

/// The time that a call has left, or a stand-in for that if it has no deadline.
pub(super) fn time_allowed(time_left: Nanos, needed: Nanos) -> Nanos {
    (time_left.finite()).unwrap_or_else(|| USUAL_TIMEOUT.max(times(USUAL_HEADROOM, needed)))
}

/// After this wait, a call that came with `time_left` is unlikely to finish.
pub(super) fn longest_wait(time_left: Nanos, needed: Nanos) -> Nanos {
    (time_left - needed).max(short_wait(time_left))
}

/// After this wait a call is sent beyond the limit, unless there is evidence of a queue.
pub(super) fn short_wait(time_left: Nanos) -> Nanos {
    times(SHORT_WAIT, time_left)
}

/// How long a call may wait where there is no queue for it: half of its time, so that the other
/// half remains for its work.
pub(super) fn wait_for_precedence(time_left: Nanos) -> Nanos {
    time_left.finite().map_or(USUAL_TIMEOUT, |left| left / 2)
}

/// How long calls have been waiting in a room. A line that has stood for less than a timeout may be
/// a burst that just fits, so it refuses nobody for its length.
#[derive(Debug, Default)]
pub(crate) struct LineAge {
    since: Option<Timestamp>,
    last_refusal: Option<Timestamp>,
}

impl LineAge {
    /// Whether the line has stood for longer than `timeout`, or has lately refused a call. Every
    /// call that arrives must ask, since that is how the line's start is noted.
    pub(crate) fn has_lasted(&mut self, now: Timestamp, is_empty: bool, timeout: Nanos) -> bool {
        // A line that is kept short is often empty for a moment.
        let is_kept_short = (self.last_refusal).is_some_and(|it| now - it < times(MEMORY, timeout));
        if is_empty {
            self.since = None;
        }
        now - *self.since.get_or_insert(now) > timeout || is_kept_short
    }

    pub(crate) fn record_refusal(&mut self, now: Timestamp) {
        self.last_refusal = Some(now);
    }
}

/// How much one line has been refusing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pressure {
    /// The share of the recent past in which the line refused calls.
    refusing: f64,
    last_arrival: Timestamp,
}

impl Pressure {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            refusing: 0.0,
            last_arrival: now,
        }
    }

    /// Whether a line whose head has waited for `head_age` refuses a call that has `time_left`.
    ///
    /// Unlike a count, the age is the same for calls that come together, so they share a fate.
    pub(super) fn refuses(
        &mut self,
        now: Timestamp,
        head_age: Nanos,
        time_left: Nanos,
        needed: Nanos,
    ) -> bool {
        let share = FULLEST / (1.0 + TIGHTENING * self.refusing);
        let refuses = head_age > times(share, longest_wait(time_left, needed));
        let elapsed = (now - self.last_arrival).as_seconds() / time_left.max(Nanos(1)).as_seconds();
        self.refusing += (f64::from(refuses) - self.refusing) * (elapsed / MEMORY).clamp(0.0, 1.0);
        self.last_arrival = now;
        refuses
    }
}
