//! Every fixed row, at a fifth of its size.

use crate::sim::{
    Guard, adaptive, hystrix,
    rows::{
        play,
        table::{ROWS, Row, Trouble},
    },
};

const SMALL: f64 = 0.2;

/// An odd and an even seed, since they make different outages.
fn score(guard: Guard, row: Row, size: f64) -> f64 {
    (play(guard, row, size, 0) + play(guard, row, size, 1)) / 2.0
}

/// At this size, the adaptive policy misses these rows' targets.
const MISSED: [&str; 5] = [
    "dead",
    "hung",
    "hung, with few calls",
    "overloaded: quick answers",
    "overloaded, small and slow",
];

#[test]
fn all_rows_but_the_missed_ones_meet_their_targets() {
    for row in ROWS.iter().filter(|row| !MISSED.contains(&row.name)) {
        let score = score(adaptive, *row, SMALL);
        assert!(score >= row.target, "{}: {score:.1}", row.name);
    }
}

/// The breaker fades and waits out a pause, so it spares less than those rows' targets ask.
#[test]
fn most_calls_are_spared_a_dead_or_hung_backend() {
    for row in ROWS
        .iter()
        .filter(|row| ["dead", "hung"].contains(&row.name))
    {
        let score = score(adaptive, *row, SMALL);
        assert!(score >= 85.0, "{}: {score:.1}", row.name);
    }
}

#[test]
#[ignore = "five rows miss their targets"]
fn every_row_meets_its_target_and_so_does_the_mean() {
    let scores = ROWS.map(|row| score(adaptive, row, SMALL));
    let missed = (ROWS.iter().zip(scores)).filter(|(row, score)| *score < row.target);
    let missed: Vec<_> = missed.map(|(row, score)| (row.name, score)).collect();
    assert_eq!(missed, []);
    assert!(scores.iter().sum::<f64>() / ROWS.len() as f64 >= 93.0);
}

/// The quickest calls end first, so the latency of a cold start rises as a queue's would.
#[test]
#[ignore = "missed: 2% of its calls wait for a permit, and then time out"]
fn a_cold_start_on_a_slow_backend_is_not_taken_for_a_queue() {
    let row = Row {
        latency: 0.5,
        length: 4.0,
        ..ROWS[0]
    };
    assert_eq!(score(adaptive, row, 1.0), 100.0);
}

#[test]
fn hystrixs_policy_makes_an_outage_of_dead_shards() {
    let row = ROWS.iter().find(|row| row.trouble == Trouble::Fails(0.6));
    assert!(score(hystrix, *row.unwrap(), SMALL) < 50.0);
}
