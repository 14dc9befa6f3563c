//! Measures the latency with no queue, in an overload that has lasted too long to know it.
//!
//! The limit is halved until that costs throughput. There is then no queue left.

use super::estimates::{Pace, Round};

/// Half the limit that gives this share of the throughput still has a queue behind it.
const STILL_FULL: f64 = 0.85;
const FEWEST_ANSWERS: f64 = 16.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Check {
    /// The most since the check began.
    pub(super) throughput: f64,
    pub(super) length: f64,
    successes: f64,
    total: Pace,
}

/// What one halving has shown.
pub(super) struct Finding {
    pub(super) latency: f64,
    pub(super) is_queueing: bool,
}

impl Check {
    pub(super) fn new(throughput: f64) -> Self {
        Self {
            throughput,
            length: 0.0,
            successes: 0.0,
            total: Pace::default(),
        }
    }

    pub(super) fn add(&mut self, round: Round, limit: f64, answers_needed: f64) -> Option<Finding> {
        self.length += round.length;
        // Calls that began before the cut have met the old queue.
        if round.pace.load <= limit.ceil() {
            self.successes += round.successes;
            self.total.latency += round.successes * round.pace.latency;
            self.total.load += round.successes * round.pace.load;
        }
        if self.successes < answers_needed.max(FEWEST_ANSWERS) {
            return None;
        }
        let (total, successes) = (
            std::mem::take(&mut self.total),
            std::mem::take(&mut self.successes),
        );
        self.throughput = self.throughput.max(total.throughput());
        Some(Finding {
            latency: total.latency / successes,
            is_queueing: total.throughput() >= STILL_FULL * self.throughput,
        })
    }
}
