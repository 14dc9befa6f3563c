use ErrorKind::{Failure, SemaphoreRejected, ShortCircuited, ThreadPoolRejected, Timeout};
use futures_util::future::join_all;

use crate::backend::*;

fn setting(command: &Command, property: &str) -> (String, String) {
    let mut settings = command.snapshot().settings().into_iter();
    let found = settings.find(|it| it.property == property).unwrap();
    (found.value, found.source)
}

#[test]
fn the_defaults_are_hystrixs() {
    let command = Registry::new().command("users");
    for (property, value) in [
        ("execution.isolation.thread.timeoutInMilliseconds", "1000"),
        ("execution.timeout.enabled", "true"),
        ("execution.isolation.semaphore.maxConcurrentRequests", "10"),
        ("fallback.isolation.semaphore.maxConcurrentRequests", "10"),
        ("fallback.enabled", "true"),
        ("circuitBreaker.enabled", "true"),
        ("circuitBreaker.requestVolumeThreshold", "20"),
        ("circuitBreaker.errorThresholdPercentage", "50"),
        ("circuitBreaker.sleepWindowInMilliseconds", "5000"),
        ("circuitBreaker.forceOpen", "false"),
        ("circuitBreaker.forceClosed", "false"),
        ("metrics.rollingStats.timeInMilliseconds", "10000"),
        ("metrics.rollingPercentile.timeInMilliseconds", "60000"),
        ("requestCache.enabled", "true"),
        ("requestLog.enabled", "true"),
    ] {
        assert_eq!(
            setting(&command, property),
            (value.into(), "built-in".into())
        );
    }
}

#[test]
fn the_group_defaults_to_the_key_and_the_pool_to_the_group() {
    let keys = |command: Command| {
        let snapshot = command.snapshot();
        format!(
            "{} {} {}",
            snapshot.key, snapshot.group, snapshot.thread_pool
        )
    };
    assert_eq!(keys(command(|it| it)), "users users users");
    assert_eq!(keys(command(|it| it.group("g"))), "users g g");
    assert_eq!(
        keys(command(|it| it.group("g").thread_pool("p"))),
        "users g p"
    );
}

#[test]
fn the_isolation_is_the_one_that_was_configured() {
    let registry = Registry::new();
    let commands = [
        registry.command_with("plain", |it| it.group("other")),
        registry.command_with("grouped", |it| it.group("db")),
        registry.command_with("keyed", |it| it.thread_pool("db")),
        registry.command_with("told", |it| {
            it.thread_pool("db").isolation(Isolation::Semaphore)
        }),
    ]
    .map(Result::unwrap);
    let on_threads = || {
        commands
            .each_ref()
            .map(|it| it.snapshot().isolation == Isolation::Thread)
    };
    assert_eq!(on_threads(), [false, false, true, false]);
    registry
        .configure_thread_pool("db", |it| it.core_size(2))
        .unwrap();
    assert_eq!(on_threads(), [false, true, true, false]);
}

#[test]
fn a_bad_setting_is_an_error_and_changes_nothing() {
    let registry = Registry::new();
    assert!(
        registry
            .command_with("users", |it| it.timeout(ms(0)))
            .is_err()
    );
    assert!(
        registry
            .configure_thread_pool("users", |it| it.core_size(0))
            .is_err()
    );
    assert!(registry.snapshot().commands.is_empty());

    let command = registry.command("users");
    let before = command.snapshot().settings();
    assert!(
        command
            .update(|it| it.timeout(ms(5)).max_concurrent_requests(0))
            .is_err()
    );
    assert_eq!(command.snapshot().settings(), before);
}

#[tokio::test(start_paused = true)]
async fn commands_share_a_pool_by_its_key() {
    let _clock = hold_clock();
    let registry = Registry::new();
    registry
        .configure_thread_pool("db", |it| it.core_size(1))
        .unwrap();
    let [users, orders] = ["users", "orders"].map(|key| {
        let command = registry.command_with(key, |it| it.group("db")).unwrap();
        Backend::default().behind(command.layer())
    });
    let _running = start(&users, hangs());
    assert_eq!(at_once(&orders, succeeds()), Err(ThreadPoolRejected));
    registry
        .configure_thread_pool("db", |it| it.core_size(2))
        .unwrap();
    assert_eq!(call(&orders, succeeds()).await.brief(), Ok(1));
    assert_eq!(registry.snapshot().thread_pools.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lower_limit_kills_no_call_and_admits_none_until_there_is_room() {
    let command = command(|it| it);
    let service = Backend::default().behind(command.layer());
    let calls = [1, 2, 3, 4, 5].map(|number| start(&service, takes(number * 100)));
    command
        .update(|it| it.max_concurrent_requests(2).timeout(ms(10)))
        .unwrap();
    for (call, left) in calls.into_iter().zip((0..5).rev()) {
        call.await.unwrap();
        let refusal = (left >= 2).then_some(SemaphoreRejected);
        assert_eq!(at_once(&service, succeeds()).err(), refusal);
    }
    assert_eq!(call(&service, takes(11)).await.brief(), Err(Timeout));
}

#[tokio::test(start_paused = true)]
async fn a_change_keeps_the_breaker_the_metrics_and_earlier_changes() {
    let command = command(|it| it.request_volume_threshold(3));
    let service = Backend::default().behind(command.layer());
    repeat(2, &service, fails).await;
    command.update(|it| it.rolling_window(ms(20_000))).unwrap();
    repeat(1, &service, fails).await;
    command.update(|it| it.sleep_window(ms(100))).unwrap();
    let snapshot = command.snapshot();
    assert_eq!(
        (snapshot.circuit.state, snapshot.rolling[Event::Failure]),
        (CircuitState::Open, 3)
    );
    advance(ms(100)).await;
    assert_eq!(at_once(&service, succeeds()), Ok(4));
}

#[tokio::test(start_paused = true)]
async fn the_isolation_changes_with_calls_in_flight() {
    let _clock = hold_clock();
    let command = command(|it| it);
    let service = Backend::default().behind(command.layer());
    let (mut calls, mut releases) = (Vec::new(), Vec::new());
    for (isolation, permits) in [
        (Isolation::Semaphore, 1),
        (Isolation::Thread, 1),
        (Isolation::Semaphore, 2),
    ] {
        command.update(|it| it.isolation(isolation)).unwrap();
        let (request, release) = held();
        calls.push(start(&service, request));
        releases.push(release);
        assert_eq!(command.snapshot().permits_in_use, permits);
    }
    drop(releases);
    assert!(join_all(calls).await.iter().all(Result::is_ok));
    assert_eq!(
        (
            command.snapshot().total[Event::Success],
            command.snapshot().running
        ),
        (3, 0)
    );
}

#[test]
fn forcing_by_hand_outranks_settings_but_not_a_disabled_breaker() {
    let command = command(|it| it.force_closed(true));
    let is_open = || command.circuit_breaker().state() == CircuitState::Open;
    command.update(|it| it.force_open(true)).unwrap();
    assert!(is_open());
    command.update(|it| it.force_open(false)).unwrap();
    assert!(!is_open());
    command.circuit_breaker().force_open();
    command.update(|it| it.timeout(ms(5))).unwrap();
    assert!(is_open());
    command
        .update(|it| it.circuit_breaker_enabled(false))
        .unwrap();
    assert!(!is_open());
}

#[tokio::test(start_paused = true)]
async fn a_nested_commands_error_is_a_plain_failure_unless_it_is_a_bad_request() {
    let _clock = hold_clock();
    for isolation in [Isolation::Semaphore, Isolation::Thread] {
        let outer = Registry::new()
            .command_with("page", |it| it.isolation(isolation))
            .unwrap();
        let inner = command(|it| it.max_concurrent_requests(1));
        let dependency = Backend::default().behind(inner.layer());
        let service = Svc::new(outer.layer().layer(dependency.clone()));
        let assert_wraps = async |kind| {
            let error = call(&service, succeeds()).await.unwrap_err();
            assert_eq!((error.kind(), error.command()), (Failure, Some("page")));
            let cause = error.find_source::<Error>().unwrap();
            assert_eq!((cause.kind(), cause.command()), (kind, Some("users")));
        };

        let bad = call(&service, ends(Ending::BadRequest)).await;
        assert_eq!(bad.brief(), Err(ErrorKind::BadRequest));
        let _running = start(&dependency, hangs());
        assert_wraps(SemaphoreRejected).await;
        inner.circuit_breaker().force_open();
        assert_wraps(ShortCircuited).await;
        assert_eq!(health(outer.circuit_breaker()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_that_calls_itself_counts_two_calls() {
    for order in [&Part::ALL[2..], &[Part::Timeout]] {
        let command = command(|it| it);
        let inner = single_layers(&command, order, &Backend::default());
        let twice = Svc::new(command.layer().layer(inner));
        assert_eq!(at_once(&twice, succeeds()), Ok(1));
        assert_eq!(command.snapshot().total[Event::Success], 2);
    }
}

#[tokio::test(start_paused = true)]
async fn single_layers_in_any_order_count_each_call_once() {
    let _clock = hold_clock();
    for isolation in [Isolation::Semaphore, Isolation::Thread] {
        for order in orders(&Part::ALL) {
            let (command, backend) = (command(|it| it.isolation(isolation)), Backend::default());
            let (service, scope) = (
                single_layers(&command, &order, &backend),
                RequestScope::new(),
            );
            let requests = [
                succeeds().keyed(1),
                succeeds().keyed(1),
                fails(),
                ends(Ending::BadRequest),
            ];
            for (request, calls) in requests.into_iter().zip(1..) {
                let _ = scope.run(call(&service, request)).await;
                assert_eq!(
                    command.snapshot().total.calls(),
                    calls,
                    "{isolation} {order:?}"
                );
                assert_eq!(logged(&scope).len() as u64, calls, "{isolation} {order:?}");
            }
            assert_eq!(backend.seen().calls, 3, "{isolation} {order:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn single_layers_count_each_error_that_the_caller_gets_once() {
    for order in orders(&[Part::Fallback, Part::Breaker, Part::Timeout]) {
        for enabled in [true, false] {
            let command = command(|it| it.fallback_enabled(enabled));
            let reply = at_once(
                &single_layers(&command, &order, &Backend::default()),
                fails(),
            );
            let thrown = command.snapshot().total[Event::ExceptionThrown];
            assert_eq!(thrown, u64::from(reply.is_err()), "{order:?}");
        }
    }
}

#[test]
fn a_registry_holds_ten_thousand_commands() {
    let registry = Registry::new();
    for key in 0..10_000 {
        registry.command(key.to_string());
    }
    assert_eq!(registry.command("one more").key(), "overflow");
    assert_eq!(registry.command("9999").key(), "9999");
    assert!(registry.command_with("another", |it| it).is_err());
}

#[test]
fn a_lookup_of_a_mistyped_key_makes_no_command() {
    let registry = Registry::new();
    let pg = registry.command("pg");
    assert!(registry.find_command("postgres").is_none());
    assert_eq!(registry.snapshot().commands.len(), 1);

    let found = registry.find_command("pg").unwrap();
    found.circuit_breaker().force_open();
    assert_eq!(pg.snapshot().circuit.state, CircuitState::Open);
}
