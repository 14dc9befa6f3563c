//! A set of replicas beside round robin under a bare timeout, on a slice of the random worlds.

use crate::sim::worlds::Set;

#[test]
fn a_set_is_never_worse_than_round_robin() {
    let is_quiet = |set: &Set| set.world.rate * set.replicas as f64 <= 40.0;
    let judged = (0..)
        .map(Set::draw)
        .filter(is_quiet)
        .take(60)
        .map(|set| set.judge());
    let harmed = Vec::from_iter(judged.filter(|it| it.0.is_harmed).map(|it| it.1));
    assert!(harmed.is_empty(), "{}", harmed.join("\n"));
}
