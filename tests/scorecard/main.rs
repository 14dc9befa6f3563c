//! A short form of the scorecard: every row, at a fifth of its size, with two seeds.

#[allow(dead_code, reason = "the full scorecard uses the rest")]
mod sim;

use sim::{
    adaptive, play,
    rows::{ROWS, Row, Trouble},
    variation::Variation,
};
use tower_hystrix::Registry;

const SMALL: Variation = Variation {
    size: 0.2,
    ..Variation::NONE
};

/// An odd and an even seed, since they make different outages.
fn score(guard: sim::Guard, row: Row, variation: Variation) -> f64 {
    (play(guard, row, variation, 0) + play(guard, row, variation, 1)) / 2.0
}

#[test]
fn every_row_meets_its_target_and_so_does_the_mean() {
    let scores = ROWS.map(|row| score(adaptive, row, SMALL));
    for (row, score) in ROWS.iter().zip(scores) {
        assert!(score >= row.target, "{}: {score:.1}", row.name);
    }
    assert!(scores.iter().sum::<f64>() / ROWS.len() as f64 >= 93.0);
}

#[test]
fn a_healthy_backend_loses_no_calls_in_seeded_variations() {
    let is_healthy = |row: &Row| row.is_cold && row.target >= 99.0;
    for seed in 0..6 {
        let mixed = Variation::mixed(seed);
        let variation = Variation {
            size: mixed.size.min(0.1),
            ..mixed
        };
        for row in ROWS.into_iter().filter(is_healthy) {
            let score = play(adaptive, row, variation, seed);
            assert!(score >= row.target, "{}, {variation}: {score:.1}", row.name);
        }
    }
}

/// The quickest calls end first, so the latency of a cold start rises as a queue's would.
#[test]
fn a_cold_start_on_a_slow_backend_is_not_taken_for_a_queue() {
    let slow = Variation {
        latency: 10.0,
        ..Variation::NONE
    };
    let row = Row {
        length: 4.0,
        ..ROWS[0]
    };
    assert_eq!(score(adaptive, row, slow), 100.0);
}

#[test]
fn hystrixs_policy_makes_an_outage_of_dead_shards() {
    let hystrix = |backend, timeout| sim::command(Registry::new(), backend, timeout);
    let row = ROWS.iter().find(|row| row.trouble == Trouble::Fails(0.6));
    assert!(score(hystrix, *row.unwrap(), SMALL) < 50.0);
}
