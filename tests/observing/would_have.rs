use futures_util::future::join_all;
use tower::{ServiceBuilder, ServiceExt};

use super::*;

/// Calls that come at random, of which some are slow, and all fail or hang for a while.
async fn calls_through_an_outage(command: &Command, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut at, mut calls) = (0, Vec::new());
    for _ in 0..1500 {
        at += rng.u64(..40);
        let takes = rng
            .choice([5, 5, 5, 50, 50, 999, 1000, 1001, 4000])
            .unwrap();
        let is_out = (10_000..18_000).contains(&at);
        let work = async move {
            match (is_out, seed % 2) {
                (true, 0) => broken().await,
                (true, _) => answer_after(30_000).await,
                _ => answer_after(takes).await,
            }
        };
        let command = command.clone();
        calls.push(tokio::spawn(async move {
            sleep(ms(at)).await;
            drop(command.run(work).await);
        }));
    }
    join_all(calls).await;
}

#[tokio::test(start_paused = true)]
async fn the_counts_are_those_of_a_run_that_enforces() {
    let arrangements: [fn(CommandSettings) -> CommandSettings; 4] = [
        |it| {
            it.circuit_breaker_enabled(false)
                .max_concurrent_requests(5000)
        },
        |it| it.max_concurrent_requests(5000),
        |it| it,
        |it| it.rate_limit(20, ms(1000)),
    ];
    for (settings, seed) in arrangements.into_iter().flat_map(|it| [(it, 0), (it, 1)]) {
        let enforcing = Registry::new().command_with("test", settings).unwrap();
        let observer = observing(settings);
        tokio::join!(
            calls_through_an_outage(&enforcing, seed),
            calls_through_an_outage(&observer, seed)
        );
        let (real, would) = (enforcing.snapshot().total, seen(&observer).would_have);
        assert!(real[Event::Timeout] > 20);
        let refusals = [
            Event::ShortCircuited,
            Event::SemaphoreRejected,
            Event::RateLimited,
        ];
        let is_exact = refusals.iter().all(|&it| real[it] == 0);
        for event in refusals.into_iter().chain([Event::Timeout]) {
            let margin = if is_exact { 0 } else { real[event] / 10 };
            assert!(
                would[event].abs_diff(real[event]) <= margin,
                "{would:?} {real:?}"
            );
            assert_eq!(observer.snapshot().total[event], 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_counts_at_its_timeout_and_only_once() {
    let command = observing(|it| it);
    let call = tokio::spawn(command.run(answer_after(60_000)));
    sleep(ms(1001)).await;
    assert_eq!(seen(&command).would_have[Event::Timeout], 1);
    call.await.unwrap().unwrap();
    assert_eq!(
        (seen(&command).calls, seen(&command).would_have.calls()),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn single_layers_count_a_call_once() {
    let command = observing(|it| it);
    let service = ServiceBuilder::new()
        .layer(command.circuit_breaker_layer())
        .layer(command.timeout_layer())
        .layer(command.bulkhead_layer())
        .service_fn(answer_after);
    service.oneshot(1500).await.unwrap();
    let seen = seen(&command);
    assert_eq!(
        (
            seen.calls,
            seen.timed_calls,
            seen.would_have[Event::Timeout]
        ),
        (1, 1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_new_timeout_is_judged_afresh() {
    let command = observing(|it| it);
    command.run(answer_after(1500)).await.unwrap();
    command.update(|it| it.timeout(ms(3000))).unwrap();
    command.run(answer_after(1500)).await.unwrap();
    let seen = seen(&command);
    assert_eq!((seen.calls, seen.would_have.calls()), (2, 1));
    assert_eq!(
        (
            seen.calls_since_change,
            seen.would_have_since_change.calls()
        ),
        (1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn the_adaptive_policy_would_refuse_nothing_healthy_and_most_of_an_outage() {
    let registry = Registry::adaptive();
    registry.observe_only(true);
    let command = registry.command("test");
    for _ in 0..50 {
        join_all((0..200).map(|_| command.run(answer_after(300)))).await;
    }
    assert_eq!(seen(&command).would_have.calls(), 0);
    for _ in 0..1000 {
        sleep(ms(20)).await;
        command.run(broken()).await.unwrap_err();
    }
    assert!(seen(&command).would_have[Event::ShortCircuited] > 500);
}
