use std::time::Duration;

use futures_util::{FutureExt, future::join_all};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use tokio::{sync::oneshot, time::advance};
use tower_hystrix::telemetry::Latencies;

use crate::{calls::*, support::clock::paused_runtime};

/// The latencies of calls that took exactly `times`.
fn measure(times: &[Duration]) -> Latencies {
    paused_runtime().block_on(async {
        let users = command(|it| it.timeout_enabled(false).latency_window(ms(2_000_000_000)));
        for &time in times {
            let (end, ended) = oneshot::channel::<()>();
            let mut call = Box::pin(users.run(ended));
            assert!((&mut call).now_or_never().is_none());
            advance(time).await;
            end.send(()).unwrap();
            call.await.unwrap();
        }
        users.snapshot().latency
    })
}

fn is_within_five_percent(measured: Duration, exact: Duration) -> bool {
    measured.abs_diff(exact) <= exact / 20
}

/// From a microsecond to an hour, with each power of ten as likely as another.
fn times() -> impl Strategy<Value = Vec<Duration>> {
    let time = (3.0..12.55f64).prop_map(|power| Duration::from_nanos(10f64.powf(power) as u64));
    vec(time, 1..100)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn percentiles_and_the_mean_are_within_five_percent(mut times in times()) {
        let latency = measure(&times);
        times.sort();
        prop_assert_eq!(latency.count(), times.len() as u64);
        for per_mille in [0, 250, 500, 750, 900, 950, 990, 995, 1000] {
            let exact = times[(times.len() * per_mille).div_ceil(1000).max(1) - 1];
            let measured = latency.percentile(per_mille as f64 / 10.0);
            prop_assert!(is_within_five_percent(measured, exact), "{per_mille}‰: {measured:?} for {exact:?}");
        }
        let mean = times.iter().sum::<Duration>() / times.len() as u32;
        prop_assert!(is_within_five_percent(latency.mean(), mean));
    }
}

#[test]
fn the_shortest_times_are_within_five_percent_too() {
    for nanos in (1000..2200).step_by(7) {
        let time = Duration::from_nanos(nanos);
        let measured = measure(&[time]).percentile(50.0);
        assert!(
            is_within_five_percent(measured, time),
            "{measured:?} for {time:?}"
        );
    }
}

#[test]
fn no_calls_give_zeros() {
    let latency = measure(&[]);
    assert_eq!(
        [latency.mean(), latency.percentile(99.0)],
        [Duration::ZERO; 2]
    );
}

#[test]
fn a_call_past_the_last_bin_still_counts() {
    let latency = measure(&[Duration::from_secs(24 * 3600)]);
    assert!(latency.percentile(100.0) > Duration::from_secs(3600));
}

#[tokio::test(start_paused = true)]
async fn rejections_and_fallbacks_are_not_timed() {
    let users = command(|it| it.max_concurrent_requests(1).timeout(ms(100)));
    let slow_fallback = |_| async { Ok(answer_after(900).await?) };
    join_all((0..5).map(|_| users.run(answer_after(500)).fallback_async(slow_fallback))).await;
    let latency = users.snapshot().latency;
    assert_eq!(latency.count(), 1);
    assert!(is_within_five_percent(latency.mean(), ms(100)));
}
