//! The adaptive breaker opens when nothing succeeds, and only then.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use fastrand::Rng;
use tokio::time::{Instant, sleep};
use tower_hystrix::{
    CircuitState, Command, Error, ErrorKind, Registry, circuit_breaker::ChangeCause,
};

use crate::{
    ms,
    support::commands::{adaptive_command, is_open},
};

/// Whether the call reached the backend.
async fn call(command: &Command, fails: bool) -> bool {
    let answer = command.run(async move {
        sleep(ms(1)).await;
        if fails { Err("down") } else { Ok(()) }
    });
    (answer.await.err()).is_none_or(|error| error.kind() != ErrorKind::ShortCircuited)
}

async fn errors_to_open(command: &Command) -> usize {
    for errors in 0..10_000 {
        if is_open(command) {
            return errors;
        }
        call(command, true).await;
    }
    panic!("it never opened");
}

#[tokio::test(start_paused = true)]
async fn four_errors_in_a_row_open_it_however_quiet_the_traffic() {
    let command = adaptive_command();
    for _ in 0..4 {
        assert!(!is_open(&command));
        sleep(Duration::from_secs(60)).await;
        call(&command, true).await;
    }
    let outage = command.snapshot().circuit.outage.unwrap();
    assert_eq!(outage.cause, ChangeCause::ConsecutiveFailures);
}

#[tokio::test(start_paused = true)]
async fn it_stays_closed_in_a_partial_failure_and_soon_opens_when_that_becomes_whole() {
    for share in [0.3, 0.6, 0.95] {
        let (command, mut random) = (adaptive_command(), Rng::with_seed(1));
        for _ in 0..20_000 {
            assert!(call(&command, random.f64() < share).await, "{share}");
        }
        call(&command, false).await;
        let millis = errors_to_open(&command).await;
        assert!((250..500).contains(&millis), "{millis} ms at {share}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dependency_that_flaps_opens_it_only_once() {
    let command = adaptive_command();
    for _ in 0..20_000 {
        call(&command, false).await;
    }
    for fails in [true, false].repeat(5) {
        for _ in 0..100 {
            sleep(ms(9)).await;
            call(&command, fails).await;
        }
    }
    assert_eq!(command.snapshot().circuit.incidents.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reset_closes_it_under_either_policy_but_leaves_a_force() {
    for registry in [Registry::adaptive(), Registry::new()] {
        let command = registry.command("backend");
        let breaker = command.circuit_breaker();
        errors_to_open(&command).await;
        breaker.reset();
        assert_eq!(breaker.snapshot().calls, 0);
        assert!(call(&command, false).await);

        breaker.force_open();
        breaker.reset();
        assert!(!call(&command, false).await);
    }
}

#[tokio::test(start_paused = true)]
async fn quick_failures_do_not_open_it_while_slow_successes_are_on_their_way() {
    let command = adaptive_command();
    let calls = (0..100).map(|number| {
        command.run(async move {
            if number % 2 == 0 {
                return Err("one shard is down");
            }
            sleep(ms(500)).await;
            Ok(())
        })
    });
    futures_util::future::join_all(calls).await;
    assert_eq!(command.snapshot().circuit.recent_changes, []);
}

#[tokio::test(start_paused = true)]
async fn busy_traffic_probes_with_few_calls_and_is_soon_back() {
    let command = adaptive_command();
    errors_to_open(&command).await;
    let (mut probes, mut late_probes) = (0, 0);
    for number in 0..30_000 {
        sleep(ms(3)).await;
        let is_probe = call(&command, true).await;
        probes += u32::from(is_probe);
        late_probes += u32::from(is_probe && number >= 20_000);
    }
    // Six a second, for half a minute.
    assert!((170..=190).contains(&late_probes), "{late_probes}");
    let outage = command.snapshot().circuit.outage.unwrap();
    assert_eq!(outage.failed_probes, probes);

    let back = Instant::now();
    while is_open(&command) {
        sleep(ms(3)).await;
        call(&command, false).await;
        assert!(back.elapsed() < ms(200));
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_hangs_does_not_hold_up_the_next() {
    let command = adaptive_command();
    errors_to_open(&command).await;
    while command.snapshot().running == 0 {
        tokio::spawn(command.run(pending::<Result<(), Error>>()));
        sleep(ms(10)).await;
    }
    while !call(&command, false).await {}
    assert_eq!(command.snapshot().running, 1);
    assert!(!is_open(&command));
}

#[tokio::test(start_paused = true)]
async fn would_admit_comes_true_with_no_traffic_and_takes_no_probe() {
    for registry in [Registry::adaptive(), Registry::new()] {
        let command = registry.command("backend");
        errors_to_open(&command).await;
        assert!(!command.circuit_breaker().would_admit());
        sleep(Duration::from_secs(6)).await;
        for _ in 0..3 {
            assert!(command.circuit_breaker().would_admit());
        }
        assert!(call(&command, false).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_registrys_subscription_covers_commands_made_before_and_after_it() {
    let registry = Registry::adaptive();
    let before = registry.command("before");
    let mut changes = registry.subscribe();
    for command in [before, registry.command("after")] {
        errors_to_open(&command).await;
        let change = changes.try_recv().unwrap();
        assert_eq!(
            (&*change.name, change.to),
            (command.key(), CircuitState::Open)
        );
    }
    assert!(changes.is_empty());
}

/// A lookup of a missing row.
async fn missing(command: Command, millis: u64) {
    let lookup = command.run(async move {
        sleep(ms(millis)).await;
        Err::<(), _>(Error::bad_request("no such row"))
    });
    lookup.await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_dependency_that_answers_only_with_bad_requests_closes_it() {
    for (gap, latency) in [(50, 5), (1, 5), (1, 350)] {
        let command = adaptive_command();
        errors_to_open(&command).await;
        for _ in 0..1500 / gap {
            tokio::spawn(missing(command.clone(), latency));
            sleep(ms(gap)).await;
        }
        assert!(!is_open(&command), "every {gap} ms, in {latency} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_requests_among_probes_that_hang_do_not_close_it() {
    let command = adaptive_command();
    errors_to_open(&command).await;
    let probes = Arc::new(AtomicU32::new(0));
    for _ in 0..90 {
        let probes = probes.clone();
        tokio::spawn(command.run(async move {
            match probes.fetch_add(1, Relaxed) % 4 {
                3 => pending().await,
                _ => Err::<(), _>(Error::bad_request("no such row")),
            }
        }));
        sleep(ms(10)).await;
        assert!(is_open(&command));
    }
    assert!(probes.load(Relaxed) > 24);
}
