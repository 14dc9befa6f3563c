//! A diagnosis says what is happening now.

use std::future::pending;

use futures_util::future::join_all;
use tower_hystrix::{
    Condition::*,
    telemetry::Symptom::{self, *},
    *,
};

use crate::calls::*;

fn state(command: &Command) -> (Condition, Option<Symptom>) {
    let diagnosis = command.snapshot().diagnosis;
    (diagnosis.condition, diagnosis.symptom)
}

/// The states that were seen during the traffic, in order and without repeats.
async fn states_during(
    command: &Command,
    traffic: impl Future<Output = ()>,
) -> Vec<(Condition, Option<Symptom>)> {
    let mut seen = Vec::new();
    let watch = async {
        loop {
            tokio::time::sleep(ms(100)).await;
            seen.push(state(command));
        }
    };
    tokio::select! { () = traffic => {}, () = watch => {} }
    seen.dedup();
    seen
}

#[tokio::test(start_paused = true)]
async fn a_hang_that_fills_the_bulkhead_is_never_called_an_overload() {
    let users = command(|it| it);
    assert_eq!(state(&users), (Idle, None));
    traffic(&users, 20, 4, |_| answer_after(20)).await;
    let seen = states_during(&users, traffic(&users, 20, 8, |_| pending())).await;
    let symptoms: Vec<_> = seen.iter().filter_map(|&(_, symptom)| symptom).collect();
    assert!(
        symptoms.iter().all(|it| [Hanging, Timeouts].contains(it)),
        "{seen:?}"
    );
    assert_eq!(seen.last(), Some(&(Open, Some(Timeouts))));
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_tells_what_its_last_probe_met_however_long_ago() {
    let users = command(|it| it);
    traffic(&users, 20, 5, |_| pending()).await;
    assert_eq!(state(&users), (Open, Some(Timeouts)));
    traffic(&users, 20, 6, |_| broken()).await;
    assert_eq!(state(&users), (Open, Some(Failures)));
    tokio::time::advance(ms(3_600_000)).await;
    assert_eq!(state(&users), (Open, Some(Failures)));
    users.circuit_breaker().force_open();
    assert_eq!(state(&users), (Open, Some(Forced)));
}

#[tokio::test(start_paused = true)]
async fn a_circuit_that_closes_has_recovered_at_once_and_is_then_healthy() {
    let users = command(|it| it);
    traffic(&users, 20, 3, |_| broken()).await;
    let seen = states_during(&users, traffic(&users, 20, 15, |_| answer_after(0))).await;
    assert_eq!(
        seen,
        [(Open, Some(Failures)), (Recovered, None), (Healthy, None)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_shows_within_two_seconds_at_any_rate_and_with_any_window() {
    for (rate, window) in [(10, 10_000), (1000, 10_000), (100, 600_000)] {
        let users = command(|it| {
            let it = it.rolling_window(ms(window)).max_concurrent_requests(2000);
            it.circuit_breaker_enabled(false)
        });
        traffic(&users, rate, 12, |_| answer_after(0)).await;
        traffic(&users, rate, 2, |_| broken()).await;
        assert_eq!(state(&users), (Failing, Some(Failures)), "{rate}");
        traffic(&users, rate, 3, |_| pending()).await;
        assert_eq!(state(&users), (Failing, Some(Timeouts)), "{rate}");
        traffic(&users, rate, 3, |_| answer_after(0)).await;
        assert_eq!(state(&users), (Recovered, None), "{rate}");
        assert_eq!(users.snapshot().diagnosis.errors, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_steady_share_of_errors_does_not_flicker() {
    for (rate, one_in, expected) in [(10, 20, Degraded), (20, 200, Healthy), (1, 3, Failing)] {
        let users = command(|it| it);
        let calls = || traffic(&users, rate, 60, |call| failing_if(call % one_in == 0));
        calls().await;
        let seen = states_during(&users, calls()).await;
        assert!(seen.iter().all(|it| it.0 == expected), "{rate}: {seen:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_error_soon_after_an_outage_does_not_bring_it_back() {
    let users = command(|it| it.circuit_breaker_enabled(false));
    traffic(&users, 100, 3, |_| broken()).await;
    traffic(&users, 100, 3, |call| failing_if(call == 290)).await;
    assert_eq!(state(&users), (Recovered, None));
}

#[tokio::test(start_paused = true)]
async fn too_many_calls_to_a_dependency_that_answers_are_an_overload() {
    let users = command(|it| it);
    traffic(&users, 200, 3, |_| answer_after(100)).await;
    assert_eq!(state(&users), (Overloaded, Some(Rejections)));
}

#[tokio::test(start_paused = true)]
async fn calls_that_hang_with_no_timeout_show_though_none_ends() {
    let users = command(|it| it.timeout_enabled(false));
    traffic(&users, 1, 3, |_| answer_after(20)).await;
    tokio::time::advance(ms(5000)).await;
    traffic(&users, 1, 1, |_| pending()).await;
    assert_eq!(state(&users), (Healthy, None));
    for wait in [2000, 600_000] {
        tokio::time::advance(ms(wait)).await;
        assert_eq!(state(&users), (Failing, Some(Hanging)));
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_always_take_long_do_not_hang() {
    let reports = command(|it| it.timeout(ms(60_000)).max_concurrent_requests(100));
    let seen = states_during(&reports, traffic(&reports, 1, 90, |_| answer_after(30_000))).await;
    assert_eq!(seen, [(Healthy, None)]);
}

#[tokio::test(start_paused = true)]
async fn a_collapser_that_refuses_lookups_is_overloaded() {
    let registry = Registry::new();
    let load = |ids: Vec<u32>| async move { Ok(ids.into_iter().map(|id| (id, id)).collect()) };
    let names = registry.collapser("names").max_pending_keys(13);
    let names = names.build(&registry.command("users"), load).unwrap();
    join_all((0..100).map(|id| names.get(id))).await;
    let diagnosis = names.snapshot().diagnosis;
    assert_eq!(
        (diagnosis.condition, diagnosis.errors, diagnosis.calls),
        (Overloaded, 87, 100)
    );
}

#[tokio::test(start_paused = true)]
async fn a_circuit_that_slow_calls_opened_says_so_until_a_probe_fails() {
    let users = command(|it| {
        it.slow_call_duration(ms(100))
            .slow_call_threshold_percentage(50)
    });
    traffic(&users, 20, 60, |_| answer_after(200)).await;
    assert_eq!(state(&users).1, Some(SlowCalls));
    traffic(&users, 20, 6, |_| broken()).await;
    assert_eq!(state(&users), (Open, Some(Failures)));
}

#[tokio::test(start_paused = true)]
async fn the_adaptive_policy_tells_an_overload_from_a_hang_and_from_errors() {
    let users = Registry::adaptive().command("users");
    let workers = std::sync::Arc::new(tokio::sync::Semaphore::new(8));
    let queued = |_| {
        let workers = workers.clone();
        async move {
            let _worker = workers.acquire().await;
            answer_after(80).await
        }
    };
    traffic(&users, 50, 5, queued).await;
    traffic(&users, 200, 5, queued).await;
    assert_eq!(state(&users), (Overloaded, Some(Rejections)));
    traffic(&users, 50, 4, queued).await;
    assert_eq!(state(&users), (Recovered, None));
    let seen = states_during(&users, traffic(&users, 50, 9, |_| pending())).await;
    assert!(seen.iter().all(|it| it.0 != Overloaded), "{seen:?}");
    assert_eq!(state(&users), (Open, Some(Timeouts)));
    traffic(&users, 50, 4, |_| broken()).await;
    assert_eq!(state(&users), (Open, Some(Failures)));
}

#[tokio::test(start_paused = true)]
async fn calls_that_hang_among_others_that_are_answered_count() {
    for (one_in, expected) in [(2, Failing), (10, Failing), (50, Degraded)] {
        let users = command(|it| it.timeout_enabled(false).max_concurrent_requests(1000));
        let time = |call| if call % one_in == 0 { 9_000_000 } else { 10 };
        traffic(&users, 10, 150, |call| answer_after(time(call + 1))).await;
        assert_eq!(state(&users), (expected, Some(Hanging)), "{one_in}");
        let snapshot = users.snapshot();
        assert!((1..=snapshot.running as u64).contains(&snapshot.diagnosis.hanging));
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_timeout_calls_of_mixed_lengths_do_not_hang() {
    let users = command(|it| it.timeout_enabled(false).max_concurrent_requests(1000));
    let calls = traffic(&users, 20, 60, |call| answer_after(call % 7 * 700 + 10));
    assert_eq!(states_during(&users, calls).await, [(Healthy, None)]);
}

#[tokio::test(start_paused = true)]
async fn timeouts_just_before_the_first_rejection_are_what_opened_the_circuit() {
    for (pause, expected) in [(100, Timeouts), (60_000, Rejections)] {
        let users = command(|it| it.max_concurrent_requests(1).count_rejections(true));
        users.run(answer_after(5000)).await.unwrap_err();
        tokio::time::advance(ms(pause)).await;
        join_all((0..30).map(|_| users.run(answer_after(10)))).await;
        assert_eq!(state(&users), (Open, Some(expected)), "{pause}");
    }
}

/// Traffic in which each call fails by chance.
async fn failing_by_chance(command: &Command, rate: u64, seconds: u64, percent: u64, seed: u64) {
    let fails = |call: u64| fastrand::Rng::with_seed(seed << 32 | call).u64(..100) < percent;
    traffic(command, rate, seconds, |call| failing_if(fails(call))).await;
}

#[tokio::test(start_paused = true)]
async fn errors_that_come_by_chance_have_one_word() {
    let mut unsteady = Vec::new();
    for (percent, expected) in [(3, Degraded), (5, Degraded), (8, Degraded), (35, Failing)] {
        for (rate, seed) in [(10, 1), (20, 2), (50, 3), (200, 4)] {
            let users = command(|it| it.circuit_breaker_enabled(false));
            let calls = |seconds, seed| failing_by_chance(&users, rate, seconds, percent, seed);
            states_during(&users, calls(40, seed)).await;
            let seen = states_during(&users, calls(120, seed + 100)).await;
            if seen != [(expected, Some(Failures))] {
                unsteady.push((percent, rate, seen));
            }
        }
    }
    assert_eq!(unsteady, []);
}

#[tokio::test(start_paused = true)]
async fn a_word_that_has_stood_for_long_still_gives_way_to_a_change() {
    let users = command(|it| it.circuit_breaker_enabled(false));
    failing_by_chance(&users, 50, 200, 5, 1).await;
    failing_by_chance(&users, 50, 2, 100, 2).await;
    assert_eq!(state(&users), (Failing, Some(Failures)));
    failing_by_chance(&users, 50, 200, 5, 3).await;
    assert_eq!(state(&users), (Degraded, Some(Failures)));
    failing_by_chance(&users, 50, 15, 0, 4).await;
    assert_eq!(state(&users), (Healthy, None));
    failing_by_chance(&users, 50, 30, 5, 5).await;
    tokio::time::advance(ms(11_000)).await;
    assert_eq!(state(&users), (Idle, None));
}

#[tokio::test(start_paused = true)]
async fn a_dependency_that_asks_for_fewer_calls_throttles() {
    let users = command(|it| it);
    traffic(&users, 20, 5, |_| async { Err(Error::throttled("quota")) }).await;
    assert_eq!(state(&users), (Throttled, Some(Throttling)));
    assert_eq!(users.snapshot().throttled_calls, 100);
}

#[tokio::test(start_paused = true)]
async fn it_still_throttles_while_calls_are_paced_to_its_quota() {
    let llm = Registry::adaptive().command("llm");
    let (start, last_slot) = (
        tokio::time::Instant::now(),
        std::sync::Arc::new(std::sync::Mutex::new(None)),
    );
    let ten_a_second = |_| {
        let last_slot = last_slot.clone();
        async move {
            let slot = Some(start.elapsed().as_millis() / 100);
            let is_taken = std::mem::replace(&mut *last_slot.lock().unwrap(), slot) == slot;
            if is_taken {
                Err(Error::throttled("quota"))
            } else {
                Ok(())
            }
        }
    };
    traffic(&llm, 50, 10, ten_a_second).await;
    let seen = states_during(&llm, traffic(&llm, 50, 30, ten_a_second)).await;
    assert_eq!(seen, [(Throttled, Some(Throttling))]);
    let snapshot = llm.snapshot();
    assert!(
        snapshot.total[Event::RateLimited] > 0,
        "{:?}",
        snapshot.total
    );
    assert!(snapshot.diagnosis.errors * 10 >= snapshot.diagnosis.calls * 7);
}

#[tokio::test(start_paused = true)]
async fn more_calls_than_a_rate_limit_admits_are_an_overload() {
    let llm = command(|it| it.rate_limit(10, ms(1000)));
    traffic(&llm, 50, 10, |_| answer_after(0)).await;
    assert_eq!(state(&llm), (Overloaded, Some(Rejections)));
    assert!(
        llm.snapshot().recent_errors[0]
            .outline
            .contains("the rate limit is 10 calls")
    );
}

#[cfg(feature = "http")]
#[tokio::test(start_paused = true)]
async fn a_429_throttles_with_or_without_a_delay() {
    use tower::{Layer, ServiceExt, service_fn};

    for header in ["retry-after", "x-other"] {
        let llm = command(|it| it);
        let provider = service_fn(move |_: http::Request<Body>| async move {
            let response = http::Response::builder().status(429).header(header, "1");
            response.body(Body::from(""))
        });
        let client = HttpClientLayer::new(llm.layer()).layer(provider);
        for _ in 0..20 {
            let request = http::Request::new(Body::from(""));
            assert_eq!(client.clone().oneshot(request).await.unwrap().status(), 429);
        }
        assert_eq!(state(&llm), (Throttled, Some(Throttling)), "{header}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_that_only_passes_refusals_on_ranks_below_its_dependency() {
    for registry in [Registry::new(), Registry::adaptive()] {
        let (route, db) = (registry.command("route"), registry.command("db"));
        db.circuit_breaker().force_open();
        traffic(&route, 20, 5, |_| db.run(answer_after(0))).await;
        assert_eq!(state(&route), (Degraded, Some(RefusedFurtherIn)));
        let snapshot = route.snapshot();
        assert_eq!(
            (snapshot.passed_on_calls, snapshot.total[Event::Failure]),
            (100, 100)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_few_errors_among_few_calls_are_not_held_against_it_for_long() {
    let users = command(|it| it);
    traffic(&users, 2, 20, |call| failing_if(call % 5 == 0)).await;
    assert_eq!(state(&users).0, Degraded);
    traffic(&users, 2, 32, |_| answer_after(0)).await;
    assert_eq!(state(&users), (Healthy, None));
}

#[cfg(feature = "axum")]
#[tokio::test(start_paused = true)]
async fn a_handler_that_answers_with_a_refusal_ranks_below_its_dependency() {
    use tower::ServiceExt;

    let registry = Registry::adaptive();
    let db = registry.command("db");
    db.circuit_breaker().force_open();
    let app = axum::Router::new()
        .route(
            "/orders",
            axum::routing::get(move || db.run(answer_after(0))),
        )
        .layer(HttpServerLayer::new(registry.keyed("api", by_route)));
    for _ in 0..50 {
        let request = http::Request::get("/orders").body(axum::body::Body::empty());
        assert_eq!(
            app.clone()
                .oneshot(request.unwrap())
                .await
                .unwrap()
                .status(),
            503
        );
    }
    let route = registry.find_command("api#/orders").unwrap();
    assert_eq!(state(&route), (Degraded, Some(RefusedFurtherIn)));
    #[cfg(feature = "metrics")]
    for line in [
        r#"hystrix_calls_passed_on_total{command="api#/orders"} 50"#,
        r#"hystrix_condition{command="api#/orders",condition="degraded"} 1"#,
        r#"hystrix_condition{command="db",condition="open"} 1"#,
    ] {
        assert!(
            registry.prometheus_text().lines().any(|it| it == line),
            "{line}"
        );
    }
}
