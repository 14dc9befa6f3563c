//! When the adaptive breaker opens: the usual successes have gone missing, with failures in their
//! place.
//!
//! Errors alone prove nothing, since one caller can supply any number of them. So this measures
//! time, and counts no calls.

use crate::support::{Nanos, Timestamp};

/// A silence is unusual once it is this many times the longest recent gap between successes.
const GAPS: f64 = 3.0;
/// A silence must also last this share of a timeout, so that a blip under heavy traffic opens nothing.
const SHORTEST: f64 = 0.25;
/// A gap is forgotten over this many timeouts, or this many successes if those take longer. Until
/// then, a dependency that has just paused or flapped may do so again.
const MEMORY: (f64, f64) = (6.0, 12.0);
/// An outage or an idle night counts as a gap of at most this many timeouts, or this many times the
/// longest before it.
const LONGEST_NEW_GAP: f64 = 2.0;
/// A stream has survived once it has lasted this many times as long as the last one that failed.
const LIFETIMES: i64 = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct MissingSuccesses {
    pub(super) timeout: Nanos,
    /// When the newest success began. A failure that began before it is old news.
    newest_success: Timestamp,
    /// The longest recent gap between successes, in seconds. One timeout stands in for it at first,
    /// since a new command's traffic is unknown.
    longest_gap: Option<f64>,
    /// The failures since the last success.
    run: Option<Failures>,
}

#[derive(Clone, Copy, Debug)]
struct Failures {
    last_failure: Timestamp,
    /// How long the silence has lasted, in seconds. Long spells with no calls count only in part.
    length: f64,
    /// How long the last stream that failed had lasted. While streams fail, the head of one is no
    /// success.
    stream_life: Option<Nanos>,
    /// When a stream began that is being watched to see whether it survives.
    watched_stream: Option<Timestamp>,
}

/// Successes that were counted with no lock, and are recorded together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Successes {
    pub(super) count: u64,
    pub(super) newest_began: Timestamp,
    /// The longest time between the beginnings of two of them, or from the one before them.
    pub(super) longest_gap: Nanos,
}

impl MissingSuccesses {
    pub(super) fn new(now: Timestamp, timeout: Nanos) -> Self {
        Self {
            timeout,
            newest_success: now,
            longest_gap: None,
            run: None,
        }
    }

    pub(super) fn newest_success(&self) -> Timestamp {
        self.newest_success
    }

    fn longest_gap(&self) -> f64 {
        self.longest_gap.unwrap_or(self.timeout.as_seconds())
    }

    /// The longest silence that is usual.
    pub(super) fn usual(&self) -> Nanos {
        Nanos::from_seconds((GAPS * self.longest_gap()).max(SHORTEST * self.timeout.as_seconds()))
    }

    pub(super) fn end(&mut self) {
        self.run = None;
    }

    pub(super) fn add_success(&mut self, began: Timestamp) {
        self.add_successes(Successes {
            count: 1,
            newest_began: began,
            longest_gap: began - self.newest_success,
        });
    }

    pub(super) fn add_successes(&mut self, successes: Successes) {
        let (timeout, longest) = (self.timeout.as_seconds(), self.longest_gap());
        let elapsed = (successes.newest_began - self.newest_success).as_seconds();
        let age = (elapsed / timeout / MEMORY.0).clamp(0.0, successes.count as f64 / MEMORY.1);
        let gap = (successes.longest_gap.as_seconds()).min(LONGEST_NEW_GAP * timeout.max(longest));
        self.longest_gap = Some(gap.max(longest * (-age).exp()));
        self.newest_success = self.newest_success.max(successes.newest_began);
        self.end();
    }

    /// Returns whether the silence has become too long.
    pub(super) fn add_failure(&mut self, now: Timestamp, took: Nanos) -> bool {
        now - took >= self.newest_success && self.lengthen(now, took)
    }

    fn lengthen(&mut self, now: Timestamp, took: Nanos) -> bool {
        // Calls that fail slowly may only be held up by a pause, whose end would answer later ones.
        let allowed = self.usual().max(took.min(self.timeout)).as_seconds();
        let run = self.run.get_or_insert(Failures {
            last_failure: now,
            length: 0.0,
            stream_life: None,
            watched_stream: None,
        });
        // Time with no calls shows nothing, so it takes several failures however far apart they are.
        run.length += (now - run.last_failure).as_seconds().min(allowed / 2.0);
        run.last_failure = now;
        run.length > allowed
    }

    /// Returns whether the head of a stream counts as a success.
    pub(super) fn trusts_head(&mut self, now: Timestamp) -> bool {
        let Some(run) = self.run.as_mut().filter(|run| run.stream_life.is_some()) else {
            return true;
        };
        run.watched_stream.get_or_insert(now);
        false
    }

    /// A stream whose head came at `began` has ended, however it did.
    pub(super) fn forget_stream(&mut self, began: Timestamp) {
        if let Some(run) = &mut self.run {
            run.watched_stream.take_if(|it| *it == began);
        }
    }

    /// Returns whether the silence has become too long.
    pub(super) fn add_failed_stream(&mut self, now: Timestamp, began: Timestamp) -> bool {
        let is_too_long = self.lengthen(now, now - began);
        if let Some(run) = &mut self.run {
            run.stream_life = Some(now - began);
        }
        is_too_long
    }

    /// A stream may go on for hours, so one that has outlived those that failed is a success.
    pub(super) fn has_survivor(&self, now: Timestamp) -> bool {
        let watch = (self.run).and_then(|run| run.watched_stream.zip(run.stream_life));
        watch.is_some_and(|(began, life)| (now - began) / LIFETIMES > life)
    }
}
