//! Notices when cuts of the limit cost throughput.
//!
//! Shortening a queue costs no throughput. So if cuts of the limit go on costing throughput, the
//! latency that they were meant to remove may be no queue.

use super::estimates::{Pace, Round, approach};

/// Throughput within this share of the peak has lost nothing but noise.
const NEARLY: f64 = 0.8;
/// Recent throughput is an average over at least this many calls, and this many seconds.
const RECENT_CALLS: f64 = 32.0;
const RECENT_SECONDS: f64 = 0.5;

/// The best throughput of one overload.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peak {
    pub(super) throughput: f64,
    recent: f64,
    /// The latency when the peak was last nearly reached, or when a cut last lowered it.
    latency: f64,
    /// The calls that have been lost since then, in seconds' worth of the peak.
    pub(super) time_lost: f64,
}

impl Peak {
    pub(super) fn at(pace: Pace) -> Self {
        Self {
            throughput: pace.throughput(),
            recent: pace.throughput(),
            latency: pace.latency,
            time_lost: 0.0,
        }
    }

    pub(super) fn add(&mut self, pace: Pace, round: Round) {
        // No cut raises latency, so the dependency has changed, and the old peak says nothing.
        if pace.latency > 2.0 * self.latency {
            *self = Self::at(pace);
        }
        let weight = (round.successes / RECENT_CALLS).min(round.length / RECENT_SECONDS);
        approach(&mut self.recent, pace.throughput(), weight);
        self.throughput = self.throughput.max(self.recent);
        if self.share() >= NEARLY || pace.latency < NEARLY * self.latency {
            (self.latency, self.time_lost) = (pace.latency, 0.0);
        } else {
            self.time_lost += (NEARLY - self.share()) * round.length;
        }
    }

    /// How much of the peak the dependency gives now.
    pub(super) fn share(&self) -> f64 {
        self.recent / self.throughput
    }
}
