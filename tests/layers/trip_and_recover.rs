//! The breaker's rules that are off by default.

use std::{collections::BTreeSet, time::Duration};

use CircuitState::{Closed, HalfOpen, Open};

use crate::{backend::*, circuit_breaker::guarded};

fn last_cause(breaker: &CircuitBreaker) -> ChangeCause {
    breaker.snapshot().recent_changes.pop().unwrap().cause
}

#[tokio::test(start_paused = true)]
async fn traffic_below_the_volume_trips_only_the_consecutive_rule() {
    let command = command(|it| it);
    let (service, breaker) = (
        Backend::default().behind(command.layer()),
        command.circuit_breaker(),
    );
    repeat(100, &service, hangs).await;
    let snapshot = breaker.snapshot();
    assert_eq!(
        (
            snapshot.state,
            snapshot.calls,
            snapshot.request_volume_threshold
        ),
        (Closed, 10, 20)
    );

    repeat(1, &service, succeeds).await;
    command
        .update(|it| it.consecutive_failure_threshold(5))
        .unwrap();
    repeat(4, &service, hangs).await;
    assert_eq!(breaker.state(), Closed);
    repeat(1, &service, hangs).await;
    assert_eq!(last_cause(breaker), ChangeCause::ConsecutiveFailures);
    let refusal = call(&service, succeeds()).await.unwrap_err().to_string();
    assert!(
        refusal.contains("consecutive_failure_threshold"),
        "{refusal}"
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_success_ends_a_run_of_failures() {
    let breaker = breaker(|it| it.consecutive_failure_threshold(3));
    let (service, _) = guarded(&breaker);
    repeat(2, &service, fails).await;
    repeat(1, &service, succeeds).await;
    repeat(2, &service, fails).await;
    repeat(1, &service, || ends(Ending::BadRequest)).await;
    drop(start(&service, hangs()));
    advance(ms(60_000)).await;
    assert_eq!(
        (breaker.state(), breaker.snapshot().consecutive_failures),
        (Closed, 2)
    );
    repeat(1, &service, fails).await;
    assert_eq!(breaker.state(), Open);

    advance(ms(5000)).await;
    repeat(1, &service, succeeds).await;
    repeat(2, &service, fails).await;
    assert_eq!(breaker.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn slow_calls_are_no_concern_by_default() {
    let breaker = breaker(|it| it.request_volume_threshold(1));
    repeat(3, &guarded(&breaker).0, || takes(3_600_000)).await;
    assert_eq!(
        (breaker.state(), breaker.snapshot().slow_calls),
        (Closed, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn the_slow_call_rate_opens_it_and_a_slow_probe_keeps_it_open() {
    let breaker = breaker(|it| {
        it.request_volume_threshold(4)
            .slow_call_duration(ms(100))
            .slow_call_threshold_percentage(60)
    });
    let (service, _) = guarded(&breaker);
    repeat(2, &service, || takes(99)).await;
    repeat(2, &service, || takes(100)).await;
    assert_eq!(
        (breaker.state(), breaker.snapshot().slow_calls),
        (Closed, 2)
    );
    repeat(1, &service, || ends_after(100, Ending::Failure)).await;
    assert_eq!(last_cause(&breaker), ChangeCause::SlowCallRate);
    let refusal = call(&service, succeeds()).await.unwrap_err().to_string();
    assert!(
        refusal.contains("slow_call_threshold_percentage"),
        "{refusal}"
    );

    for (millis, state) in [(100, Open), (99, Closed)] {
        advance(ms(5000)).await;
        call(&service, takes(millis)).await.unwrap();
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn a_quick_call_that_completes_the_volume_opens_a_slow_circuit() {
    let breaker = breaker(|it| it.request_volume_threshold(4).slow_call_duration(ms(100)));
    let (service, _) = guarded(&breaker);
    repeat(2, &service, || takes(100)).await;
    repeat(2, &service, succeeds).await;
    assert_eq!(breaker.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn several_probes_go_one_at_a_time_and_must_all_succeed() {
    let breaker = breaker(|it| it.request_volume_threshold(1).probes_to_close(3));
    let (service, _) = guarded(&breaker);
    for _ in 0..2 {
        repeat(1, &service, fails).await;
        assert_eq!(breaker.state(), Open);
        advance(ms(5000)).await;
        for successes in 1..=2 {
            let probe = start(&service, takes(10));
            assert_eq!(
                at_once(&service, succeeds()),
                Err(ErrorKind::ShortCircuited)
            );
            probe.await.unwrap();
            assert_eq!(
                (breaker.state(), breaker.snapshot().successful_probes),
                (HalfOpen, successes)
            );
        }
    }
    repeat(1, &service, succeeds).await;
    assert_eq!(breaker.state(), Closed);
}

/// The sleep after the trip, and after each of five failed probes.
async fn sleeps(breaker: &CircuitBreaker) -> Vec<Duration> {
    let (service, _) = guarded(breaker);
    let mut sleeps = Vec::new();
    for _ in 0..6 {
        assert_eq!(at_once(&service, fails()), Err(ErrorKind::Failure));
        let sleep = breaker.snapshot().next_probe_in.unwrap();
        advance(sleep - ms(1)).await;
        assert_eq!(
            at_once(&service, succeeds()),
            Err(ErrorKind::ShortCircuited)
        );
        advance(ms(1)).await;
        sleeps.push(sleep);
    }
    assert!(at_once(&service, succeeds()).is_ok());
    advance(ms(60_000)).await;
    sleeps
}

#[tokio::test(start_paused = true)]
async fn the_sleep_window_is_fixed_by_default() {
    let breaker = breaker(|it| it.request_volume_threshold(1));
    assert_eq!(sleeps(&breaker).await, [ms(5000); 6]);
}

#[tokio::test(start_paused = true)]
async fn the_sleep_window_doubles_with_jitter_and_resets_on_closing() {
    let breaker = breaker(|it| {
        it.request_volume_threshold(1)
            .sleep_window(ms(1000))
            .max_sleep_window(ms(10_000))
    });
    let mut at_the_maximum = BTreeSet::new();
    for _ in 0..10 {
        let sleeps = sleeps(&breaker).await;
        assert_eq!(sleeps[0], ms(1000));
        for (sleep, full) in sleeps[1..].iter().zip([2000, 4000, 8000, 10_000, 10_000]) {
            assert!((ms(full * 3 / 4)..=ms(full)).contains(sleep), "{sleeps:?}");
        }
        at_the_maximum.insert(sleeps[5]);
    }
    let (shortest, longest) = (at_the_maximum.first(), at_the_maximum.last());
    assert!(*longest.unwrap() - *shortest.unwrap() > ms(100));
}
