//! Offered three times its capacity, a backend is kept at least 90% busy, with its 99th percentile
//! at most three times the unloaded one, plus a short wait in line.

use tower_hystrix::*;

use crate::{
    ms,
    simulation::{Conditions, Noise, Simulation},
};

/// The capacity halves, then doubles, and doubles again.
async fn assert_follows_capacity(mut simulation: Simulation, first: Conditions, latencies: u32) {
    let full = first.capacity;
    for capacity in [full, full / 2, full, full * 2] {
        simulation
            .assert_settles(Conditions { capacity, ..first }, latencies)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_follows_the_capacity() {
    let conditions = Conditions::overload(10, ms(50), Noise::None);
    assert_follows_capacity(Simulation::new(0, 10), conditions, 150).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "missed: one worker is kept busy, but its calls take ten latencies"]
async fn it_follows_a_capacity_of_a_worker_or_two() {
    let conditions = Conditions::overload(2, ms(50), Noise::None);
    assert_follows_capacity(Simulation::new(0, 10), conditions, 150).await;
}

#[tokio::test(start_paused = true)]
async fn it_follows_backends_quick_and_slow() {
    for (millis, latencies) in [(20, 200), (100, 200), (500, 200)] {
        let conditions = Conditions::overload(10, ms(millis), Noise::Uniform);
        assert_follows_capacity(Simulation::new(millis, 10), conditions, latencies).await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_holds_with_noise_mild_and_wild() {
    for (seed, noise) in (0..).zip([Noise::LogNormal, Noise::Exponential, Noise::Bimodal]) {
        let conditions = Conditions::overload(12, ms(50), noise);
        assert_follows_capacity(Simulation::new(seed, 10), conditions, 300).await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_holds_when_the_offered_load_stays_as_it_was() {
    let (mut simulation, first) = (
        Simulation::new(0, 10),
        Conditions::overload(20, ms(50), Noise::Uniform),
    );
    for (capacity, load) in [(20, 3.0), (10, 6.0), (40, 1.5)] {
        simulation
            .assert_settles(
                Conditions {
                    capacity,
                    load,
                    ..first
                },
                200,
            )
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_comes_down_from_far_too_high_with_no_unloaded_call_to_go_by() {
    for seed in 0..2 {
        // The limit begins at the maximum, or has to find out that it should not rise.
        for bounds in [1..=200, 1..=1000] {
            let layer = SemaphoreBulkheadLayer::new(200).adaptive_limit(bounds);
            let conditions = Conditions::overload(10, ms(50), Noise::LogNormal);
            let mut simulation = Simulation::of(seed, layer.unwrap());
            simulation.run(conditions, 400).await;
            simulation.assert_settles(conditions, 500).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_tells_a_slower_or_quicker_backend_from_a_smaller_or_larger_one() {
    for seed in 0..2 {
        let mut simulation = Simulation::new(seed, 10);
        for millis in [50, 200, 260, 2600, 50, 40, 65] {
            simulation
                .assert_settles(Conditions::overload(10, ms(millis), Noise::Uniform), 400)
                .await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_holds_with_failures_and_cancellations_in_the_mix() {
    for seed in 0..2 {
        let conditions = Conditions {
            fast_failures: 0.3,
            slow_failures: 0.1,
            cancellations: 0.1,
            ..Conditions::overload(16, ms(50), Noise::LogNormal)
        };
        assert_follows_capacity(Simulation::new(seed, 10), conditions, 400).await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_recovers_from_an_outage_of_slow_failures() {
    let (mut simulation, healthy) = (
        Simulation::new(0, 10),
        Conditions::overload(20, ms(50), Noise::Uniform),
    );
    simulation.run(healthy, 200).await;
    simulation
        .run(
            Conditions {
                slow_failures: 1.0,
                ..healthy
            },
            200,
        )
        .await;
    simulation.assert_settles(healthy, 300).await;
}

#[tokio::test(start_paused = true)]
async fn it_does_not_creep_over_a_long_overload() {
    let (mut simulation, conditions) = (
        Simulation::new(0, 10),
        Conditions::overload(10, ms(500), Noise::LogNormal),
    );
    for _ in 0..4 {
        let figures = simulation.assert_settles(conditions, 300).await;
        assert!(figures.highest_limit <= 30, "{figures:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_fixed_limit_does_as_well() {
    let conditions = Conditions::overload(20, ms(50), Noise::Uniform);
    let with = async |limit| {
        Simulation::of(0, SemaphoreBulkheadLayer::new(limit))
            .run(conditions, 200)
            .await
    };
    assert!(with(10).await.served < 0.55);
    assert!(with(200).await.p99 > ms(450));
}

#[tokio::test(start_paused = true)]
async fn a_fixed_crowd_of_callers_whose_queue_fits_the_timeout_is_all_served() {
    let mut simulation = Simulation::new(0, 10);
    let crowd = Conditions {
        callers: 60,
        ..Conditions::overload(10, ms(50), Noise::Uniform)
    };
    let figures = simulation.run(crowd, 600).await;
    assert!(
        figures.served >= 0.9 && figures.rejected == 0,
        "{figures:?}"
    );
}
