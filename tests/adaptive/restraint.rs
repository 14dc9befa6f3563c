//! When the limit must refuse nothing, or stay where it is.

use std::time::Duration;

use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::{
    ms,
    simulation::{Conditions, Noise, Simulation},
};

async fn settled(seed: u64, noise: Noise) -> (Simulation, Conditions) {
    let (mut simulation, overload) = (
        Simulation::new(seed, 10),
        Conditions::overload(20, ms(50), noise),
    );
    simulation.run(overload, 600).await;
    (simulation, overload)
}

#[tokio::test(start_paused = true)]
async fn it_finds_the_capacity_again_after_an_idle_day() {
    let (mut simulation, overload) = settled(0, Noise::Uniform).await;
    tokio::time::sleep(Duration::from_secs(86_400)).await;
    let first_seconds = simulation.run(overload, 60).await;
    assert!(first_seconds.served >= 0.9, "{first_seconds:?}");
    simulation.assert_settles(overload, 60).await;
}

#[tokio::test(start_paused = true)]
async fn a_backend_with_room_loses_no_call() {
    let noises = [
        Noise::None,
        Noise::LogNormal,
        Noise::Exponential,
        Noise::Bimodal,
    ];
    for (seed, noise) in (0..).zip(noises) {
        for (capacity, load) in [(20, 0.5), (20, 0.85), (500, 0.1)] {
            let light = Conditions {
                load,
                ..Conditions::overload(capacity, ms(50), noise)
            };
            let figures = Simulation::of(seed, SemaphoreBulkheadLayer::adaptive())
                .run(light, 400)
                .await;
            assert_eq!(figures.rejected, 0, "{light:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_lifts_when_the_overload_has_passed() {
    let (mut simulation, overload) = settled(0, Noise::LogNormal).await;
    let light = Conditions {
        load: 0.2,
        ..overload
    };
    simulation.run(light, 80).await;
    let figures = simulation.run(light, 1000).await;
    assert_eq!((figures.lowest_limit, figures.rejected), (1000, 0));
}

#[tokio::test(start_paused = true)]
async fn from_a_low_start_it_soon_refuses_nothing_to_a_healthy_backend() {
    let roomy = Conditions {
        load: 0.1,
        ..Conditions::overload(500, ms(50), Noise::Uniform)
    };
    let mut simulation = Simulation::new(0, 10);
    simulation.run(roomy, 20).await;
    assert_eq!(simulation.run(roomy, 500).await.rejected, 0);
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_fails_fast_does_not_spoil_its_base() {
    let overload = Conditions::overload(20, ms(50), Noise::Uniform);
    let down = Conditions {
        fast_failures: 1.0,
        load: 10.0,
        ..overload
    };
    for latencies_before in [1, 600] {
        let mut simulation = Simulation::new(0, 10);
        simulation.run(overload, latencies_before).await;
        simulation.run(down, 20).await;
        assert_eq!(simulation.run(down, 50).await.rejected, 0);
        simulation.assert_settles(overload, 100).await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_keeps_to_its_bounds() {
    for (capacity, bound) in [(2, 8), (100, 30)] {
        let layer = SemaphoreBulkheadLayer::new(10).adaptive_limit(8..=30);
        let conditions = Conditions::overload(capacity, ms(50), Noise::Uniform);
        let mut simulation = Simulation::of(0, layer.unwrap());
        let figures = simulation.run(conditions, 500).await;
        assert!(figures.lowest_limit >= 8 && figures.highest_limit <= 30);
        assert!(
            [figures.lowest_limit, figures.highest_limit].contains(&bound),
            "{figures:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn slow_bad_requests_do_not_lower_it() {
    let layer = SemaphoreBulkheadLayer::new(4)
        .adaptive_limit(1..=100)
        .unwrap();
    let service = layer.layer(service_fn(|()| async {
        tokio::time::sleep(ms(500)).await;
        Err::<(), _>(Error::bad_request("slow upload"))
    }));
    for _ in 0..100 {
        futures_util::future::join_all([(); 4].map(|()| service.clone().oneshot(()))).await;
    }
    assert!(layer.limit() >= 4);
}

#[tokio::test(start_paused = true)]
async fn callers_with_tiny_deadlines_do_not_take_it_from_the_others() {
    let backend = service_fn(|latency| async move {
        tokio::time::sleep(ms(latency)).await;
        Ok::<_, Error>(())
    });
    for is_bulkhead_outside in [false, true] {
        let command = Registry::adaptive().command("users");
        let (timeout, bulkhead) = (command.timeout_layer(), command.bulkhead_layer());
        let service = if is_bulkhead_outside {
            (bulkhead, timeout).layer(backend).boxed_clone()
        } else {
            (timeout, bulkhead).layer(backend).boxed_clone()
        };
        let mut others = tokio::task::JoinSet::new();
        for number in 0..5000 {
            let call = |allowed| {
                let caller = TimeoutLayer::new(ms(allowed)).layer(service.clone());
                caller.oneshot(25 + number * 7 % 51)
            };
            match number >= 500 && number % 20 == 0 {
                true => drop(others.spawn(call(1000))),
                false => drop(tokio::spawn(call(15))),
            }
            tokio::time::sleep(ms(1)).await;
        }
        assert!(others.join_all().await.iter().all(Result::is_ok));
        assert_eq!(command.snapshot().permit_limit, 10_000);
    }
}
