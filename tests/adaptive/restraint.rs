//! When the limit must refuse nothing, or stay where it is.

use std::time::Duration;

use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::{
    ms,
    rig::{Conditions, Noise, Rig},
};

fn settled(seed: u64, noise: Noise) -> (Rig, Conditions) {
    let (mut rig, overload) = (Rig::new(seed, 10), Conditions::overload(20, ms(50), noise));
    rig.run(overload, 600);
    (rig, overload)
}

#[tokio::test(start_paused = true)]
async fn it_finds_the_capacity_again_after_an_idle_day() {
    let (mut rig, overload) = settled(0, Noise::Uniform);
    rig.idle(Duration::from_secs(86_400));
    let first_seconds = rig.run(overload, 60);
    assert!(first_seconds.served >= 0.9, "{first_seconds:?}");
    let then = rig.run(overload, 60);
    assert!(then.served >= 0.9 && then.p99 <= 3.0, "{then:?}");
}

#[tokio::test(start_paused = true)]
async fn a_backend_with_room_never_sees_it_dip() {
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
            let figures = Rig::of(seed, SemaphoreBulkheadLayer::adaptive()).run(light, 1000);
            assert_eq!(
                (figures.lowest_limit, figures.rejected),
                (10_000, 0),
                "{light:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_lifts_when_the_overload_has_passed() {
    let (mut rig, overload) = settled(0, Noise::LogNormal);
    let light = Conditions {
        load: 0.2,
        ..overload
    };
    rig.run(light, 40);
    let figures = rig.run(light, 1000);
    assert_eq!((figures.lowest_limit, figures.rejected), (1000, 0));
}

#[tokio::test(start_paused = true)]
async fn from_a_low_start_it_soon_refuses_nothing_to_a_healthy_backend() {
    let roomy = Conditions {
        load: 0.1,
        ..Conditions::overload(500, ms(50), Noise::Uniform)
    };
    let mut rig = Rig::new(0, 10);
    rig.run(roomy, 20);
    assert_eq!(rig.run(roomy, 500).rejected, 0);
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_fails_fast_neither_lowers_it_nor_spoils_its_base() {
    let (mut rig, overload) = settled(0, Noise::Uniform);
    let down = Conditions {
        fast_failures: 1.0,
        ..overload
    };
    rig.run(down, 20);
    let learned = rig.layer.limit();
    assert!(learned >= overload.capacity, "{learned}");
    let outage = rig.run(
        Conditions {
            load: 100.0,
            ..down
        },
        50,
    );
    assert!(outage.lowest_limit >= learned, "{outage:?}");
    rig.assert_settles(overload, 100);
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_fails_fast_from_the_first_call_does_not_raise_it() {
    let healthy = Conditions::overload(20, ms(50), Noise::Uniform);
    let mut rig = Rig::new(0, 10);
    let outage = rig.run(
        Conditions {
            fast_failures: 1.0,
            load: 100.0,
            ..healthy
        },
        20,
    );
    assert_eq!(outage.highest_limit, 10);
    rig.assert_settles(healthy, 300);
}

#[tokio::test(start_paused = true)]
async fn it_keeps_to_its_bounds() {
    for (capacity, bound) in [(2, 8), (100, 30)] {
        let layer = SemaphoreBulkheadLayer::new(10).adaptive_limit(8..=30);
        let conditions = Conditions::overload(capacity, ms(50), Noise::Uniform);
        let mut rig = Rig::of(0, layer.unwrap());
        let figures = rig.run(conditions, 500);
        assert!(figures.lowest_limit >= 8 && figures.highest_limit <= 30);
        assert_eq!(rig.layer.limit(), bound, "{figures:?}");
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
    assert_eq!(layer.limit(), 4);
}

/// The lowest limit, from 40, when a call a millisecond takes 25 to 75 ms and `allowed` gives each
/// its caller's time.
async fn lowest_limit(is_bulkhead_outside: bool, own: u64, allowed: fn(u64) -> u64) -> usize {
    let settings = |it: CommandSettings| {
        it.max_concurrent_requests(40)
            .adaptive_limit_enabled(true)
            .circuit_breaker_enabled(false)
            .timeout(ms(own))
    };
    let command = Registry::new().command_with("users", settings).unwrap();
    let backend = service_fn(|latency| async move {
        tokio::time::sleep(ms(latency)).await;
        Ok::<_, Error>(())
    });
    let (timeout, bulkhead) = (command.timeout_layer(), command.bulkhead_layer());
    let service = if is_bulkhead_outside {
        (bulkhead, timeout).layer(backend).boxed_clone()
    } else {
        (timeout, bulkhead).layer(backend).boxed_clone()
    };
    let mut lowest = 40;
    for number in 0..5000 {
        let caller = TimeoutLayer::new(ms(allowed(number))).layer(service.clone());
        tokio::spawn(caller.oneshot(25 + number * 7 % 51));
        tokio::time::sleep(ms(1)).await;
        lowest = lowest.min(command.snapshot().permit_limit);
    }
    lowest
}

#[tokio::test(start_paused = true)]
async fn callers_with_tiny_deadlines_do_not_take_it_from_the_others_but_real_timeouts_do() {
    let mostly_tiny = |number| {
        if number >= 500 && number % 20 == 0 {
            1000
        } else {
            15
        }
    };
    for is_bulkhead_outside in [false, true] {
        assert_eq!(
            lowest_limit(is_bulkhead_outside, 1000, mostly_tiny).await,
            40
        );
        assert!(lowest_limit(is_bulkhead_outside, 15, |_| 1000).await < 40);
    }
}
