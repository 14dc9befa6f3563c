//! Trouble that has passed, or never was an overload, costs a healthy backend next to nothing.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::{task::JoinSet, time::sleep};
use tower_hystrix::{Command, Error};

use crate::{ms, support::commands::adaptive_command};

const HANGS: u64 = 3_600_000;

/// Whether a call that takes so long is served.
fn call(command: &Command, millis: u64) -> impl Future<Output = bool> + use<> {
    let call = command.run(async move {
        sleep(ms(millis)).await;
        Ok::<_, Error>(())
    });
    async move { call.await.is_ok() }
}

async fn lost_of_a_burst(command: &Command, calls: usize) -> usize {
    let served = join_all((0..calls).map(|_| call(command, 50))).await;
    served.iter().filter(|&&is_served| !is_served).count()
}

/// Begins a call every `gap` milliseconds. Each takes `millis`, give or take a half.
async fn jittered_calls(command: &Command, seconds: u64, gap: u64, millis: u64) -> JoinSet<bool> {
    let (mut calls, mut random) = (JoinSet::new(), fastrand::Rng::with_seed(0));
    for _ in 0..seconds * 1000 / gap {
        calls.spawn(call(command, millis / 2 + random.u64(0..=millis)));
        sleep(ms(gap)).await;
    }
    calls
}

async fn lost(calls: JoinSet<bool>) -> usize {
    calls
        .join_all()
        .await
        .iter()
        .filter(|&&is_served| !is_served)
        .count()
}

#[tokio::test(start_paused = true)]
async fn a_few_timeouts_in_quiet_traffic_do_not_lower_the_limit() {
    for (successes_before, timeouts) in [(0, 1), (50, 1), (50, 3)] {
        let command = adaptive_command();
        assert_eq!(
            lost(jittered_calls(&command, successes_before, 1000, 50).await).await,
            0
        );
        assert_eq!(
            lost(jittered_calls(&command, timeouts, 1000, HANGS).await).await as u64,
            timeouts
        );
        assert_eq!(lost_of_a_burst(&command, 200).await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_forgotten_when_no_calls_have_come_for_a_while() {
    for successes_before in [0, 5] {
        let command = adaptive_command();
        lost(jittered_calls(&command, successes_before, 100, 50).await).await;
        lost(jittered_calls(&command, 5, 100, HANGS).await).await;
        assert!(command.snapshot().circuit.outage.is_some());
        sleep(Duration::from_secs(60)).await;
        assert_eq!(lost_of_a_burst(&command, 200).await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_outage_is_back_with_the_first_failure() {
    let command = adaptive_command();
    lost(jittered_calls(&command, 5, 100, HANGS).await).await;
    sleep(Duration::from_secs(60)).await;
    assert!(command.circuit_breaker().would_admit());
    command
        .run(async { Err::<(), _>("down") })
        .await
        .unwrap_err();
    assert!(!command.circuit_breaker().would_admit());
}

#[tokio::test(start_paused = true)]
async fn after_a_hang_it_takes_far_more_traffic_than_before_within_seconds() {
    let command = adaptive_command();
    let _healthy = jittered_calls(&command, 20, 200, 200).await;
    let _hung = jittered_calls(&command, 20, 200, HANGS).await;
    let _first_seconds = jittered_calls(&command, 3, 4, 200).await;
    assert_eq!(lost(jittered_calls(&command, 10, 4, 200).await).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_always_takes_most_of_the_timeout_is_soon_back_after_a_hang() {
    let command = adaptive_command();
    let (mut calls, seconds) = (Vec::new(), |count: usize| count * 50);
    for number in 0..seconds(55) {
        let hangs = (seconds(20)..seconds(40)).contains(&number);
        calls.push(tokio::spawn(call(
            &command,
            if hangs { HANGS } else { 700 },
        )));
        sleep(ms(20)).await;
    }
    let served = join_all(calls.split_off(seconds(46))).await;
    assert!(served.into_iter().all(Result::unwrap));
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_turns_forty_times_slower_at_once_loses_no_calls() {
    let command = adaptive_command();
    let _healthy = jittered_calls(&command, 10, 5, 10).await;
    assert_eq!(lost(jittered_calls(&command, 10, 5, 400).await).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_hang_is_forgotten_in_a_quiet_spell_even_if_a_success_ends_that() {
    let command = adaptive_command();
    let _healthy = jittered_calls(&command, 5, 100, 50).await;
    lost(jittered_calls(&command, 5, 100, HANGS).await).await;
    sleep(Duration::from_secs(60)).await;
    assert!(call(&command, 50).await);
    assert_eq!(lost_of_a_burst(&command, 200).await, 0);
}
