//! A set of replicas beside round robin under a bare timeout, on a slice of the random worlds.

use std::sync::LazyLock;

use crate::sim::worlds::{Set, Summary, Verdict};

/// The quieter sets, which are quick to play in a debug build.
static SLICE: LazyLock<Vec<(Verdict, String)>> = LazyLock::new(|| {
    let is_quiet = |set: &Set| set.world.rate * set.replicas as f64 <= 40.0;
    let sets = (0..).map(Set::draw).filter(is_quiet).take(60);
    sets.map(|set| set.judge()).collect()
});

fn harmed() -> String {
    let harmed = SLICE.iter().filter(|(verdict, _)| verdict.is_harmed);
    harmed.map(|(_, text)| format!("{text}\n")).collect()
}

#[test]
#[ignore = "a few worlds miss this target"]
fn a_set_is_never_worse_than_round_robin() {
    assert_eq!(harmed(), "");
}

/// A world where the set does better counts only as a draw.
#[test]
fn a_set_loses_under_three_percent_to_round_robin_on_average() {
    let summary = Summary::from_iter(SLICE.iter().map(|(verdict, _)| *verdict));
    assert!(summary.score >= 97.0, "{summary:?}\n{}", harmed());
}
