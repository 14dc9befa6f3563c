//! When the limit must stay where it is.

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
async fn it_does_not_drift_while_idle() {
    let (mut rig, overload) = settled(0, Noise::Uniform);
    rig.idle(Duration::from_secs(1));
    let learned = rig.layer.limit();
    rig.idle(Duration::from_secs(86_400));
    assert_eq!(rig.layer.limit(), learned);
    let first_burst = rig.run(overload, 50);
    assert!(first_burst.p99 <= 3.0, "{first_burst:?}");
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_is_not_reached_stays_and_refuses_nobody() {
    for (seed, noise) in (0..).zip([
        Noise::None,
        Noise::LogNormal,
        Noise::Exponential,
        Noise::Bimodal,
    ]) {
        let light = Conditions {
            load: 0.5,
            ..Conditions::overload(20, ms(50), noise)
        };
        let figures = Rig::new(seed, 100).run(light, 5000);
        assert_eq!((figures.lowest_limit, figures.highest_limit), (100, 100));
        assert_eq!(figures.rejected, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn light_use_after_an_overload_does_not_raise_it() {
    let (mut rig, overload) = settled(0, Noise::LogNormal);
    let before = rig.run(overload, 100).highest_limit;
    let figures = rig.run(
        Conditions {
            load: 0.2,
            ..overload
        },
        5000,
    );
    assert!(figures.highest_limit <= before, "{figures:?}");
}

#[tokio::test(start_paused = true)]
async fn it_rises_to_what_a_healthy_backend_is_asked_for_and_no_further() {
    let roomy = Conditions {
        load: 0.1,
        ..Conditions::overload(500, ms(50), Noise::Uniform)
    };
    let mut rig = Rig::new(0, 10);
    rig.run(roomy, 200);
    let figures = rig.run(roomy, 500);
    assert!(
        figures.rejected < 25 && figures.highest_limit < 150,
        "{figures:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_fails_fast_neither_moves_it_nor_spoils_its_baseline() {
    let (mut rig, overload) = settled(0, Noise::Uniform);
    let before = rig.run(overload, 100).highest_limit;
    let down = Conditions {
        fast_failures: 1.0,
        ..overload
    };
    rig.run(down, 5);
    let learned = rig.layer.limit();
    // Even failures this quick fill the semaphore at such a load.
    let outage = rig.run(
        Conditions {
            load: 100.0,
            ..down
        },
        50,
    );
    assert!(outage.rejected > 0);
    assert_eq!(
        (outage.lowest_limit, outage.highest_limit),
        (learned, learned)
    );

    let after = rig.run(overload, 100);
    assert!(
        after.served >= 0.9 && after.highest_limit <= before + 3,
        "{after:?}"
    );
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
        let figures = Rig::of(0, layer.unwrap()).run(conditions, 500);
        assert!(figures.lowest_limit >= 8 && figures.highest_limit <= 30);
        assert!([figures.lowest_limit, figures.highest_limit].contains(&bound));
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
        assert_eq!(lowest_limit(is_bulkhead_outside, 15, |_| 1000).await, 1);
    }
}
