//! The random worlds themselves, against figures that can be worked out by hand.

use std::{collections::BTreeSet, time::Duration};

use crate::sim::{
    bare_timeout,
    worlds::{
        Answers, Capacity, Costs, Ending, Habit, Incident, Server, Stranger, Trouble, World,
        Yardstick,
    },
};

const FIVE_WORKERS: Capacity = Capacity::Queues { workers: 5 };
const SURGE: Trouble = Trouble::Surge { load: 3.0 };

/// 25 calls come each second, which is half of what five workers can do. The trouble lasts 20 s.
fn world(capacity: Capacity, trouble: Trouble) -> World {
    World {
        seed: 0,
        timeout: Duration::from_secs(1),
        rate: 25.0,
        habit: Habit::CallsOnce,
        clients: 1,
        server: Server {
            capacity,
            latency: 0.1,
            costs: Costs::Even,
        },
        incident: Incident {
            begins: 0.0,
            lasts: 20.0,
            troubles: vec![trouble],
            afterwards: 1.0,
        },
    }
}

/// Of the callers who come during the trouble, under a bare timeout.
fn share_answered(world: &World) -> f64 {
    let mut visits = world.play(bare_timeout);
    visits.retain(|visit| visit.at < world.incident.ends());
    let answered = visits.iter().filter(|it| it.ending == Ending::Answered);
    answered.count() as f64 / visits.len() as f64
}

#[track_caller]
fn expect_share(world: &World, expected: f64) {
    let share = share_answered(world);
    assert!((share - expected).abs() < 0.06, "{share:.2} in {world:?}");
}

#[test]
fn each_trouble_costs_a_bare_timeout_what_it_should() {
    #[rustfmt::skip]
    let cases = [
        (Trouble::Fails { share: 0.3 }, 0.7),
        (Trouble::FailsSlowly { share: 0.6, after: 0.5 }, 0.4),
        (Trouble::Hangs { share: 1.0 }, 0.0),
        (Trouble::Flaps { period: 2.0, hangs: true }, 0.5),
        (Trouble::Restart { times: 2.0 }, 2.0 / 3.0),
        (Trouble::Slower { times: 10.0 }, 0.5),
        (Trouble::Drift { times: 100.0 }, 0.5),
        (Trouble::Misses { share: 0.2, times: 30.0 }, 0.8),
        (Trouble::Detour { delay: 0.9 }, 0.5),
        // Those who come in the first 1.1 s of a pause wait too long.
        (Trouble::Pauses { period: 4.0, length: 2.0 }, 1.0 - 1.1 / 4.0),
        (Trouble::Strangers { times: 5.0, who: Stranger::Failing }, 1.0),
    ];
    for (trouble, expected) in cases {
        expect_share(&world(Capacity::Unlimited, trouble), expected);
    }
}

#[test]
fn three_times_the_capacity_buries_a_backend_unless_it_sheds_or_its_callers_wait() {
    expect_share(&world(FIVE_WORKERS, SURGE), 0.0);
    expect_share(&world(Capacity::Shares { cores: 5 }, SURGE), 0.0);
    expect_share(
        &world(
            Capacity::Sheds {
                workers: 5,
                queue: 10,
            },
            SURGE,
        ),
        1.0 / 3.0,
    );
    let habit = Habit::ClosedLoop { users: 20 };
    expect_share(
        &World {
            habit,
            ..world(FIVE_WORKERS, SURGE)
        },
        1.0,
    );
}

#[test]
fn retries_and_fanning_out_compound_the_chance_of_a_failure() {
    let flaky = world(Capacity::Unlimited, Trouble::Fails { share: 0.5 });
    let retries = Habit::Retries {
        tries: 2,
        backoff: 0.01,
    };
    for (habit, expected) in [(retries, 0.75), (Habit::FansOut { calls: 2 }, 0.25)] {
        expect_share(
            &World {
                habit,
                ..flaky.clone()
            },
            expected,
        );
    }
}

#[test]
fn hindsight_uses_the_whole_capacity_and_shows_that_a_bare_timeout_is_stuck() {
    for capacity in [FIVE_WORKERS, Capacity::Thrashes { cores: 5, past: 20 }] {
        let yardstick = Yardstick::of(world(capacity, SURGE));
        let most = 20.0 * 50.0 + 10.0 * 25.0;
        assert!(
            (yardstick.hindsight.early / most - 1.0).abs() < 0.06,
            "{yardstick:?}"
        );
        let bare = yardstick.verdict(yardstick.bare);
        assert!(
            bare.score < 10.0 && bare.is_stuck && !bare.is_harmed,
            "{bare:?}"
        );
    }
}

#[test]
fn harm_is_measured_against_the_bare_timeout_and_the_rest_against_the_better_run() {
    let answers = |early, late| Answers { early, late };
    let yardstick = Yardstick {
        world: World::draw(0),
        bare: answers(1000.0, 0.0),
        hindsight: answers(2000.0, 1000.0),
    };
    let judge = |early, late| {
        let it = yardstick.verdict(answers(early, late));
        (it.score, it.is_harmed, it.is_badly_harmed, it.is_stuck)
    };
    assert_eq!(judge(946.0, 969.0), (47.3, false, false, false));
    assert_eq!(judge(944.0, 967.0), (47.2, true, false, true));
    assert_eq!(judge(794.0, 1000.0), (39.7, true, true, false));
}

#[test]
fn every_kind_of_world_is_drawn() {
    let kinds: BTreeSet<_> = (0..200)
        .flat_map(|seed| World::draw(seed).kinds())
        .collect();
    let count = |group| kinds.iter().filter(|kind| kind.starts_with(group)).count();
    assert_eq!(["backend", "callers", "trouble"].map(count), [6, 5, 18]);
}
