//! What a user sets holds exactly, and what is left unset is measured.

use std::sync::Arc;

use futures_util::{future::join_all, poll};
use tokio::{sync::RwLock, time::sleep};
use tower_hystrix::{Command, CommandSettings, Error, Registry};

use crate::ms;

/// Whether the limit adapts, and whether the breaker does.
fn policy(command: &Command) -> (bool, bool) {
    let snapshot = command.snapshot();
    (snapshot.is_limit_adaptive, snapshot.circuit.is_adaptive)
}

async fn served_of_a_burst(command: &Command, calls: usize) -> usize {
    let work = || async {
        sleep(ms(50)).await;
        Ok::<_, Error>(())
    };
    let answers = join_all((0..calls).map(|_| command.run(work()))).await;
    answers.iter().flatten().count()
}

#[test]
fn a_setting_of_hystrixs_turns_its_half_off_and_each_half_has_a_switch() {
    type Change = fn(CommandSettings) -> CommandSettings;
    let cases: [(Change, _, _); 10] = [
        (|it| it, (true, true), (false, false)),
        (|it| it.timeout(ms(5)), (true, true), (false, false)),
        (
            |it| it.max_concurrent_requests(10),
            (false, true),
            (false, false),
        ),
        (
            |it| it.request_volume_threshold(20),
            (true, false),
            (false, false),
        ),
        (
            |it| it.error_threshold_percentage(50),
            (true, false),
            (false, false),
        ),
        (
            |it| it.sleep_window(ms(5000)),
            (true, false),
            (false, false),
        ),
        (
            |it| it.adaptive_limit_enabled(false),
            (false, true),
            (false, false),
        ),
        (
            |it| it.adaptive_breaker_enabled(false),
            (true, false),
            (false, false),
        ),
        (
            |it| it.adaptive_limit_enabled(true),
            (true, true),
            (true, false),
        ),
        (
            |it| it.adaptive_breaker_enabled(true),
            (true, true),
            (false, true),
        ),
    ];
    for (case, (change, under_adaptive, under_hystrix)) in cases.into_iter().enumerate() {
        let under = |registry: Registry| policy(&registry.command_with("a", change).unwrap());
        assert_eq!(under(Registry::adaptive()), under_adaptive, "case {case}");
        assert_eq!(under(Registry::new()), under_hystrix, "case {case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_is_set_while_running_holds_exactly() {
    let command = Registry::adaptive().command("backend");
    assert_eq!(served_of_a_burst(&command, 500).await, 500);
    command.update(|it| it.max_concurrent_requests(7)).unwrap();
    assert_eq!(served_of_a_burst(&command, 500).await, 7);
}

#[tokio::test(start_paused = true)]
async fn nothing_past_the_maximum_is_admitted() {
    let command = Registry::adaptive().command("backend");
    for _ in 0..10_100 {
        tokio::spawn(command.run(std::future::pending::<Result<(), Error>>()));
    }
    sleep(ms(500)).await;
    assert_eq!(command.snapshot().running, 10_000);
}

#[tokio::test(start_paused = true)]
async fn an_async_fallbacks_unset_limit_follows_the_commands() {
    let served = async |command: Command| {
        command.circuit_breaker().force_open();
        let call = |_| {
            let fallback = |_| async {
                sleep(ms(50)).await;
                Ok(())
            };
            let call = command.run(async { Ok::<_, Error>(()) });
            call.fallback_async(fallback).into_future()
        };
        join_all((0..200).map(call)).await.iter().flatten().count()
    };
    assert_eq!(served(Registry::adaptive().command("a")).await, 200);
    assert_eq!(served(Registry::new().command("a")).await, 10);
    let fixed = Registry::adaptive().command_with("a", |it| it.max_concurrent_requests(40));
    assert_eq!(served(fixed.unwrap()).await, 40);
}

#[tokio::test]
async fn a_burst_waits_for_a_pool_whose_queue_is_not_set() {
    let served = async |registry: Registry| {
        let patient = registry.command_with("hashing", |it| it.timeout(ms(600_000)));
        let (command, gate) = (patient.unwrap(), Arc::new(RwLock::new(0_u8)));
        let closed = gate.write().await;
        let mut calls = Vec::new();
        for _ in 0..1100 {
            let gate = gate.clone();
            let work = move || gate.blocking_read().checked_add(1).ok_or("overflow");
            let mut call = Box::pin(command.run_blocking(work));
            if poll!(&mut call).is_pending() {
                calls.push(call);
            }
        }
        drop(closed);
        join_all(calls).await.iter().flatten().count()
    };
    assert_eq!(served(Registry::adaptive()).await, 1010);
    assert_eq!(served(Registry::new()).await, 10);
    let with_no_queue = Registry::adaptive();
    let pool = with_no_queue.configure_thread_pool("hashing", |it| it.queue_size(0));
    pool.unwrap();
    assert_eq!(served(with_no_queue).await, 10);
}
