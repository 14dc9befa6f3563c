//! The parts of the rule, a round at a time. `tests/adaptive` has the whole of it under load.

mod estimates;
mod overload;
mod rule;
mod tally;

use super::estimates::{Estimates, Pace, Round};

/// Not 1 s, so that a number of timeouts cannot pass for a number of seconds.
const TIMEOUT: f64 = 4.0;

fn quiet(length: f64) -> Round {
    Round {
        length,
        timeout: Some(TIMEOUT),
        ..Round::default()
    }
}

/// A round in which every call took `latency`, with `load` in flight.
fn served(length: f64, successes: f64, latency: f64, load: f64) -> Round {
    Round {
        successes,
        pace: Pace { latency, load },
        square: latency * latency,
        running: load,
        ..quiet(length)
    }
}

/// Ten minutes with ten calls in flight.
fn usual_rounds(latency: f64) -> impl Iterator<Item = Round> {
    std::iter::repeat_n(served(0.2, 2.0 / latency, latency, 10.0), 3000)
}

fn settled(latency: f64) -> Estimates {
    let mut estimates = Estimates::default();
    usual_rounds(latency).for_each(|round| estimates.add(round, 8.0, true));
    estimates
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    let error = (actual / expected - 1.0).abs();
    assert!(error < 0.001, "{actual} is not {expected}");
}
