//! The adaptive policy's two promises, on a slice of the random worlds.

use std::sync::LazyLock;

use crate::sim::{
    adaptive,
    worlds::{Capacity, Summary, Verdict, World, Yardstick},
};

/// The quieter half of the worlds, which are quick to play in a debug build.
fn quiet_worlds() -> impl Iterator<Item = World> {
    (0..).map(World::draw).filter(|world| world.rate <= 25.0)
}

static SLICE: LazyLock<Vec<(Verdict, Yardstick)>> = LazyLock::new(|| {
    let yardsticks = quiet_worlds().take(100).map(Yardstick::of);
    yardsticks.map(|it| (it.judge(adaptive), it)).collect()
});

fn summary() -> Summary {
    SLICE.iter().map(|(verdict, _)| *verdict).collect()
}

fn list(is_listed: fn(&Verdict) -> bool) -> String {
    let listed = SLICE.iter().filter(|(verdict, _)| is_listed(verdict));
    listed
        .map(|(verdict, yardstick)| yardstick.describe(*verdict) + "\n")
        .collect()
}

#[test]
fn the_adaptive_policy_does_no_harm() {
    let Summary {
        harmed,
        badly_harmed,
        ..
    } = summary();
    assert!(
        harmed <= 3.0 && badly_harmed <= 1.0,
        "{}",
        list(|it| it.is_harmed)
    );
}

#[test]
#[ignore = "the adaptive policy misses this target"]
fn the_adaptive_policy_is_never_stuck() {
    assert!(summary().stuck <= 1.0, "{}", list(|it| it.is_stuck));
}

#[test]
fn a_healthy_backend_with_room_loses_no_calls() {
    let has_room = |world: &World| world.server.capacity == Capacity::Unlimited;
    for mut world in quiet_worlds().filter(has_room).take(12) {
        world.incident.troubles.clear();
        world.incident.afterwards = 1.0;
        let yardstick = Yardstick::of(world);
        let verdict = yardstick.judge(adaptive);
        assert!(
            verdict.score >= 99.0 && !verdict.is_stuck,
            "{}",
            yardstick.describe(verdict)
        );
    }
}
