//! A configuration in a running registry.

use std::{future::pending, pin::Pin, time::Duration};

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tower_hystrix::{CircuitState, Command, Config, Error, ErrorKind, Event, Isolation, Severity};

use crate::reports::*;

type Call = Pin<Box<dyn Future<Output = Result<(), Error>>>>;

/// Begins a call that ends when it is told to, or says why it was refused.
fn begin(command: &Command) -> Result<(oneshot::Sender<()>, Call), ErrorKind> {
    let (finish, finished) = oneshot::channel();
    let mut call: Call = Box::pin(command.run(finished));
    match (&mut call).now_or_never() {
        None => Ok((finish, call)),
        Some(outcome) => Err(outcome.unwrap_err().kind()),
    }
}

fn timeout_of(command: &Command) -> (String, String) {
    let mut settings = command.snapshot().settings().into_iter();
    let timeout = settings.find(|s| s.property == TIMEOUT).unwrap();
    (timeout.value, timeout.source)
}

#[test]
fn the_four_levels_rank_as_in_hystrix_and_uncover_each_other() {
    let registry = registry();
    let in_code =
        |settings: tower_hystrix::CommandSettings| settings.timeout(Duration::from_millis(300));
    let (coded, plain) = (
        registry.command_with("coded", in_code).unwrap(),
        registry.command("plain"),
    );
    let default = format!("hystrix.command.default.{TIMEOUT}=200\n");

    registry
        .load(&properties(&format!(
            "{default}hystrix.command.coded.{TIMEOUT}=400"
        )))
        .unwrap();
    assert_eq!(
        timeout_of(&coded),
        ("400".into(), "app.properties:2".into())
    );
    assert_eq!(
        timeout_of(&plain),
        ("200".into(), "app.properties:1".into())
    );

    registry.load(&properties(&default)).unwrap();
    assert_eq!(timeout_of(&coded), ("300".into(), "code".into()));

    registry.load(&Config::new()).unwrap();
    assert_eq!(timeout_of(&plain), ("1000".into(), "built-in".into()));
}

#[tokio::test(start_paused = true)]
async fn a_lower_limit_kills_no_call_in_flight_and_admits_none_until_there_is_room() {
    let registry = registry();
    let users = registry.command("users");
    let mut calls: Vec<_> = (0..5).map(|_| begin(&users).unwrap()).collect();

    registry
        .load(&Config::new().pairs([(format!("hystrix.command.users.{LIMIT}"), 2)]))
        .unwrap();
    while calls.len() >= 2 {
        assert_eq!(begin(&users).err(), Some(ErrorKind::SemaphoreRejected));
        let (finish, call) = calls.pop().unwrap();
        finish.send(()).unwrap();
        call.await.unwrap();
    }
    assert!(begin(&users).is_ok());
    assert_eq!(users.snapshot().total[Event::Success], 4);
}

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_an_open_circuit_and_changes_the_next_timeout() {
    let registry = registry();
    let (down, slow) = (registry.command("down"), registry.command("slow"));
    for _ in 0..20 {
        down.run(async { Err::<(), _>("down") }).await.unwrap_err();
    }

    registry
        .load(&yaml(&format!("hystrix.command.default.{TIMEOUT}: 50")))
        .unwrap();
    assert_eq!(down.circuit_breaker().state(), CircuitState::Open);
    assert_eq!(down.snapshot().rolling[Event::Failure], 20);

    let start = tokio::time::Instant::now();
    let error = slow.run(pending::<Result<(), Error>>()).await.unwrap_err();
    assert_eq!(
        (error.kind(), start.elapsed().as_millis()),
        (ErrorKind::Timeout, 50)
    );
}

/// How many calls a pool with these `settings` admits, and the warnings about them.
fn admitted(settings: &str) -> (usize, usize) {
    let config = yaml(&format!(
        "hystrix.command.db.execution.timeout.enabled: false\nhystrix.threadpool.db: {{{settings}}}"
    ));
    let registry = registry();
    registry.load(&config).unwrap();
    let db = registry.command("db");
    assert_eq!(db.snapshot().isolation, Isolation::Thread);
    let calls: Vec<_> = (0..100).map_while(|_| begin(&db).ok()).collect();
    assert_eq!(begin(&db).err(), Some(ErrorKind::ThreadPoolRejected));
    (calls.len(), all(&config, Severity::Warning).len())
}

#[tokio::test]
async fn a_pool_admits_what_the_file_says() {
    assert_eq!(admitted("coreSize: 2, maxQueueSize: 20"), (7, 1));
    assert_eq!(admitted("coreSize: 2, maxQueueSize: -1"), (2, 0));
    let elastic = "coreSize: 1, maximumSize: 40, allowMaximumSizeToDivergeFromCoreSize: true, \
                   maxQueueSize: 25, queueSizeRejectionThreshold: 25";
    assert_eq!(admitted(elastic), (65, 0));
}

#[test]
fn a_refused_update_changes_nothing() {
    let registry = registry();
    let flag = "allowMaximumSizeToDivergeFromCoreSize";
    let good = format!("hystrix.threadpool.default.{flag}=true\nhystrix.command.a.{TIMEOUT}=200\n");
    registry.load(&properties(&good)).unwrap();
    registry
        .configure_thread_pool("db", |pool| pool.core_size(0))
        .unwrap();

    let timeout = format!("hystrix.command.a.{TIMEOUT}=300\n");
    for (text, cause) in [
        (format!("{timeout}{SIZE}=many"), "whole number"),
        (timeout, "conflicts with a setting in code"),
        (" \n".into(), "is now empty"),
    ] {
        let error = registry.load(&properties(&text)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(timeout_of(&registry.command("a")).0, "200");
    }
}

#[test]
fn one_line_gives_a_registry_and_logs_its_warnings() {
    registry();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("one-line.yml");
    std::fs::write(
        &path,
        format!("hystrix.command.a: {{{TIMEOUT}: 70, coreSize: 1}}"),
    )
    .unwrap();

    let registry = tower_hystrix::Registry::from_file(path).unwrap();
    assert_eq!(timeout_of(&registry.command("a")).0, "70");
    assert!(is_logged(&[
        "WARN tower_hystrix::config",
        "one-line.yml:1",
        "threadpool.a.coreSize"
    ]));
}

#[test]
fn a_file_left_with_no_value_is_refused_unless_it_has_a_comment() {
    let registry = registry();
    registry.load(&yaml(&format!("{SIZE}: 3"))).unwrap();
    for text in ["---", "null", "{}", "hystrix:\n  threadpool:"] {
        let error = registry.load(&yaml(text)).unwrap_err();
        assert!(error.to_string().contains("is now empty"), "{error}");
    }
    registry
        .load(&yaml("hystrix:\n  # threadpool: none"))
        .unwrap();
}
