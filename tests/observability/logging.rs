//! An outage is a few lines in the log, and each call's part in it is in its caller's trace.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use tower_hystrix::*;
use tracing::{Instrument, Level, Subscriber, info_span, span::Id};
use tracing_subscriber::{layer::Context, registry::LookupSpan};

use crate::{calls::*, support::logs::Log};

/// The names of each span and of one that it follows from.
#[derive(Clone, Default)]
struct Links(Arc<Mutex<Vec<[&'static str; 2]>>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Links {
    fn on_follows_from(&self, span: &Id, follows: &Id, context: Context<'_, S>) {
        let names = [span, follows].map(|id| context.span(id).unwrap().name());
        self.0.lock().unwrap().push(names);
    }
}

/// The sum of the field `name` over all lines.
fn sum(lines: &[String], name: &str) -> u64 {
    let words = lines.iter().flat_map(|line| line.split(' '));
    let values = words.filter_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    values.map(|it| it.parse::<u64>().unwrap()).sum()
}

#[tokio::test(start_paused = true)]
async fn a_circuit_logs_when_it_opens_and_closes() {
    let (log, users) = (Log::at(Level::INFO), command(|it| it));
    fail(&users, 200).await;
    tokio::time::advance(ms(5001)).await;
    succeed(&users, 200).await;

    let lines = log.lines("circuit_breaker");
    let (first, last) = (&lines[0], lines.last().unwrap());
    assert!(
        lines.len() <= 3 && lines.iter().all(|it| it.contains("users")),
        "{lines:#?}"
    );
    assert!(first.starts_with("WARN") && first.contains("to=open cause=too many errors"));
    assert!(last.starts_with("INFO") && last.contains("to=closed cause=probe succeeded"));
    assert_eq!(log.lines("call"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_a_few_lines_with_its_cause_that_count_every_error() {
    let (log, users) = (Log::at(Level::INFO), command(|it| it));
    traffic(&users, 100, 5, |_| answer_after(5)).await;
    assert_eq!(log.lines("command"), [""; 0]);
    traffic(&users, 100, 120, |_| broken()).await;
    traffic(&users, 100, 200, |_| answer_after(5)).await;

    let (lines, total) = (log.lines("command"), users.snapshot().total);
    assert!((3..=7).contains(&lines.len()), "{lines:#?}");
    assert_eq!(
        lines[0],
        r#"WARN calls went wrong command="users" condition=healthy failed=1 cause="down""#
    );
    assert!(
        lines[1].contains(r#"condition=failing symptom="errors""#),
        "{lines:#?}"
    );
    assert!(lines.iter().any(|it| it.contains("condition=open")));
    assert!(lines.last().unwrap().contains("the trouble is over"));
    assert_eq!(sum(&lines, "failed"), total[Event::Failure]);
    assert_eq!(sum(&lines, "short_circuited"), total[Event::ShortCircuited]);
}

#[tokio::test(start_paused = true)]
async fn five_minutes_of_outage_are_a_dozen_lines_with_the_breakers_own() {
    for registry in [Registry::new(), Registry::adaptive()] {
        let (log, users) = (Log::at(Level::INFO), registry.command("users"));
        traffic(&users, 20, 5, |_| answer_after(5)).await;
        traffic(&users, 20, 300, |_| broken()).await;
        traffic(&users, 20, 30, |_| answer_after(5)).await;

        let (changes, summaries) = (log.lines("circuit_breaker"), log.lines("command"));
        assert_eq!(changes.len(), 2, "{changes:#?}");
        assert!((5..=10).contains(&summaries.len()), "{summaries:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_symptom_is_news_but_only_once() {
    let (log, users) = (Log::at(Level::WARN), command(|it| it));
    traffic(&users, 20, 15, |_| broken()).await;
    let before = log.lines("command").len();
    for _ in 0..3 {
        traffic(&users, 20, 7, |_| std::future::pending()).await;
        traffic(&users, 20, 7, |_| broken()).await;
    }
    let lines = &log.lines("command")[before..];
    assert!(
        lines.len() == 1 && lines[0].contains(r#"symptom="timing out""#),
        "{lines:#?}"
    );
}

#[tokio::test(start_paused = true)]
async fn rejections_of_healthy_traffic_are_summarized_with_the_setting_to_raise() {
    let (log, users) = (
        Log::at(Level::WARN),
        command(|it| it.max_concurrent_requests(2)),
    );
    traffic(&users, 100, 30, |_| answer_after(45)).await;

    let lines = log.lines("command");
    assert!((2..=4).contains(&lines.len()), "{lines:#?}");
    let last = lines.last().unwrap();
    assert!(last.contains("condition=overloaded") && last.contains("maxConcurrentRequests"));
    assert!(sum(&lines, "rejected") > 500, "{lines:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_summary_of_a_hang_gives_its_timeouts_as_the_cause_and_not_its_rejections() {
    let never_opens = |it: CommandSettings| it.timeout(ms(7000)).force_closed(true);
    let (log, users) = (Log::at(Level::WARN), command(never_opens));
    traffic(&users, 100, 2, |_| answer_after(5)).await;
    traffic(&users, 100, 200, |_| std::future::pending()).await;

    let mut lines = log.lines("command");
    lines.retain(|it| it.contains("hanging") && it.contains("timed_out="));
    assert!(!lines.is_empty(), "{:#?}", log.lines("command"));
    for line in lines {
        assert!(line.contains(r#"cause="timed out after 7s"#), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_few_timeouts_are_not_given_as_the_cause_of_many_rejections() {
    let (log, users) = (Log::at(Level::WARN), command(|it| it));
    let mut calls = Vec::new();
    for number in 0..3000 {
        let millis = if number == 0 { 5000 } else { 100 };
        calls.push(tokio::spawn(users.run(answer_after(millis))));
        tokio::time::sleep(ms(5)).await;
    }
    let lines = log.lines("command");
    assert_eq!(sum(&lines, "timed_out"), 1);
    assert!(
        !lines.iter().any(|it| it.contains("cause=\"timed out")),
        "{lines:#?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_drain_logs_the_errors_that_were_waiting_for_a_summary() {
    let (log, registry) = (Log::at(Level::WARN), Registry::new());
    fail(&registry.command("users"), 5).await;
    assert_eq!(sum(&log.lines("command"), "failed"), 1);
    for _ in 0..2 {
        registry.drain(ms(1000)).await.unwrap();
    }
    let lines = log.lines("command");
    assert_eq!((lines.len(), sum(&lines, "failed")), (2, 5), "{lines:#?}");
}

async fn failure_saying(text: impl Into<String>) -> Result<(), Error> {
    Err(Error::failure(text.into()))
}

#[tokio::test(start_paused = true)]
async fn a_new_cause_is_news_whether_or_not_the_circuit_closed_in_between() {
    for seconds_well in [0, 7] {
        let (log, users) = (Log::at(Level::WARN), Registry::adaptive().command("users"));
        traffic(&users, 20, 2, |_| answer_after(5)).await;
        traffic(&users, 20, 14, |_| broken()).await;
        traffic(&users, 20, seconds_well, |_| answer_after(5)).await;
        traffic(&users, 20, 3, |_| failure_saying("refused")).await;
        let lines = log.lines("command");
        assert!(
            lines.last().unwrap().contains(r#"cause="refused""#),
            "{lines:#?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_flapping_circuit_with_ever_new_messages_is_still_a_few_lines() {
    let log = Log::at(Level::INFO);
    let users = command(|it| {
        it.consecutive_failure_threshold(6)
            .sleep_window(std::time::Duration::from_millis(500))
    });
    for round in 1..=30 {
        let text = |call| format!("{} {}", "a".repeat(round), "b".repeat(call as usize));
        traffic(&users, 20, 5, |call| failure_saying(text(call))).await;
        traffic(&users, 20, 5, |_| answer_after(5)).await;
    }
    let lines = log.lines("command");
    assert!(log.lines("circuit_breaker").len() > 30);
    assert!((5..=15).contains(&lines.len()), "{lines:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_hang_with_no_timeout_is_logged_though_no_call_ends() {
    let log = Log::at(Level::INFO);
    let users = command(|it| it.timeout_enabled(false).max_concurrent_requests(1000));
    traffic(&users, 2, 3, |_| answer_after(10)).await;
    traffic(&users, 2, 4, |_| answer_after(200_000)).await;
    let lines = log.lines("command");
    assert!(
        matches!(&lines[..], [it, _] if it.contains(r#"condition=failing symptom="hanging" hanging="#)),
        "{lines:#?}"
    );
    traffic(&users, 2, 120, |_| answer_after(200_000)).await;
    assert!((3..=5).contains(&log.lines("command").len()));
    // New calls are answered again, but the old ones still hang.
    traffic(&users, 2, 10, |_| answer_after(10)).await;
    assert!(
        log.lines("command")
            .iter()
            .all(|it| it.contains("hanging="))
    );
    traffic(&users, 2, 220, |_| answer_after(10)).await;
    assert!(
        log.lines("command")
            .last()
            .unwrap()
            .contains("the trouble is over")
    );
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_logs_a_hang_that_holds_every_caller() {
    let (log, users) = (
        Log::at(Level::WARN),
        command(|it| it.timeout_enabled(false)),
    );
    traffic(&users, 4, 3, |_| answer_after(10)).await;
    traffic(&users, 4, 1, |_| std::future::pending()).await;
    tokio::time::advance(ms(5000)).await;
    assert_eq!(users.snapshot().diagnosis.hanging, 4);
    assert_eq!(sum(&log.lines("command"), "hanging"), 4);
}

#[tokio::test(start_paused = true)]
async fn a_broken_fallback_is_counted_and_named_beside_the_error_that_it_was_for() {
    let (log, users) = (Log::at(Level::WARN), command(|it| it));
    for call in 0..1500 {
        let replica = failure_saying(format!("replica {}", "x".repeat(call % 9 + 1)));
        users.run(broken()).fallback_to(replica).await.unwrap_err();
        tokio::time::sleep(ms(10)).await;
    }
    traffic(&users, 10, 30, |_| answer_after(0)).await;

    let lines = log.lines("command");
    assert!(lines.len() <= 9, "{lines:#?}");
    assert!(
        lines[1].contains(r#"cause="down" fallback_cause="replica x"#),
        "{lines:#?}"
    );
    assert_eq!(sum(&lines, "fallback_failed"), 1500);
    let errors = users.snapshot().recent_errors;
    let kept = |event| errors.iter().filter(|it| it.event == event).count();
    assert_eq!([Event::Failure, Event::FallbackFailure].map(kept), [1, 5]);
}

fn advice(log: &Log) -> Vec<String> {
    let mut lines = log.lines("command");
    lines.retain(|it| it.contains("default limit of 10"));
    lines
}

#[tokio::test(start_paused = true)]
async fn the_built_in_limit_warns_once_with_both_cures_when_it_refuses_healthy_calls() {
    let (log, users) = (Log::at(Level::WARN), command(|it| it));
    join_all((0..11).map(|_| users.run(answer_after(200)))).await;
    traffic(&users, 10, 1, |_| answer_after(5)).await;
    assert_eq!(advice(&log).len(), 1);
    traffic(&users, 100, 200, |_| answer_after(200)).await;

    let lines = advice(&log);
    assert_eq!(lines.len(), 1);
    for words in [
        "WARN",
        r#"command="users""#,
        "`Registry::adaptive()`",
        "`hystrix.adaptive=true`",
        "`execution.isolation.semaphore.maxConcurrentRequests`",
    ] {
        assert!(lines[0].contains(words), "{lines:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_built_in_limit_is_not_blamed_for_a_hang() {
    let (log, users) = (Log::at(Level::WARN), command(|it| it));
    traffic(&users, 200, 2, |_| answer_after(20)).await;
    traffic(&users, 200, 12, |_| std::future::pending()).await;
    traffic(&users, 200, 12, |_| answer_after(20)).await;
    assert!(users.snapshot().total[Event::SemaphoreRejected] > 0);
    assert_eq!(advice(&log), [""; 0]);

    traffic(&users, 200, 2, |_| answer_after(200)).await;
    assert_eq!(advice(&log).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_someone_chose_gets_no_advice() {
    let log = Log::at(Level::WARN);
    let adaptive = Registry::adaptive().command_with("users", |it| it.max_adaptive_limit(10));
    for users in [
        command(|it| it.max_concurrent_requests(10)),
        command(|it| it.adaptive_limit_enabled(false)),
        adaptive.unwrap(),
    ] {
        traffic(&users, 100, 3, |_| answer_after(200)).await;
        assert!(users.snapshot().total[Event::SemaphoreRejected] > 0);
    }
    assert_eq!(advice(&log), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn rare_errors_cost_a_line_a_minute_and_do_not_delay_the_news_of_an_outage() {
    let (log, users) = (Log::at(Level::INFO), command(|it| it));
    traffic(&users, 50, 300, |call| failing_if(call % 200 == 199)).await;
    let before = log.lines("command").len();
    assert!((5..=7).contains(&before), "{:#?}", log.lines("command"));

    traffic(&users, 50, 2, |_| broken()).await;
    let lines = log.lines("command");
    assert!(
        lines[before..]
            .iter()
            .any(|it| it.contains("condition=failing")),
        "{lines:#?}"
    );
}

#[tokio::test(start_paused = true)]
async fn each_failure_refusal_and_fallback_is_an_event_in_its_callers_span() {
    let (log, users) = (Log::at(Level::DEBUG), command(|it| it));
    let request = async {
        succeed(&users, 1).await;
        users.run(broken()).fallback(|_| Ok(())).await.unwrap();
        users.circuit_breaker().force_open();
        fail(&users, 1).await;
    };
    request.instrument(info_span!("request")).await;

    let lines = log.lines("call");
    let expected = [
        r#"the call failed command="users" kind="FAILURE" cause="down""#,
        r#"the fallback answered command="users" kind="FALLBACK_SUCCESS" cause="down""#,
        r#"the call was refused command="users" kind="SHORT_CIRCUITED" cause="short-circuited"#,
    ];
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    for (line, expected) in lines.iter().zip(expected) {
        assert!(
            line.starts_with("DEBUG request:") && line.contains(expected),
            "{line}"
        );
    }
    assert!(
        log.lines("command")
            .iter()
            .all(|it| !it.contains("request"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_fallback_runs_in_a_span_and_gives_its_own_cause_if_it_fails() {
    let (log, registry) = (Log::at(Level::DEBUG), Registry::new());
    let (cache, db) = (registry.command("cache"), registry.command("db"));
    let query = async |_| Ok(db.run(async { Err::<(), _>("no connection") }).await?);
    let call = cache.run(broken()).fallback_async(query);
    call.instrument(info_span!("request")).await.unwrap_err();
    assert_eq!(
        log.lines("call")[1..],
        [
            r#"DEBUG request:fallback{command="cache" cause="down"}: the call failed command="db" kind="FAILURE" cause="no connection""#,
            r#"DEBUG request: the fallback gave no answer command="cache" kind="FALLBACK_FAILURE" cause="`db` failed: no connection""#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_comes_after_its_timeout_is_an_event_with_its_cause() {
    let (log, registry) = (Log::at(Level::DEBUG), Registry::adaptive());
    let orders = registry.command_with("orders", |it| it.interrupt_on_timeout(false));
    let write = async {
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        Err::<(), _>("disk full")
    };
    orders.unwrap().run(write).await.unwrap_err();
    registry.drain(std::time::Duration::MAX).await.unwrap();
    let last = log.lines("call").pop().unwrap();
    assert!(
        last.ends_with(r#"had gone command="orders" failure="disk full""#),
        "{last}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_fallback_with_no_command_does_not_hide_the_error_either() {
    use tower::{Layer, ServiceExt, service_fn};

    let log = Log::at(Level::DEBUG);
    let service = FallbackLayer::value(()).layer(service_fn(|()| broken()));
    service.oneshot(()).await.unwrap();
    let line = r#"DEBUG the fallback answered command="" kind="FALLBACK_SUCCESS" cause="down""#;
    assert_eq!(log.lines("call"), [line]);
}

#[cfg(feature = "retry")]
#[tokio::test(start_paused = true)]
async fn a_retry_is_an_event_with_what_it_answers() {
    use tower::{ServiceBuilder, ServiceExt};

    let (log, users) = (Log::at(Level::DEBUG), command(|it| it));
    let service = ServiceBuilder::new()
        .retry(users.retry_policy().idempotent_if(|(): &()| true))
        .layer(users.layer())
        .service_fn(|()| broken());
    let call = service.oneshot(()).instrument(info_span!("request"));
    call.await.unwrap_err();
    assert_eq!(
        log.lines("call")[1],
        r#"DEBUG request: the call will be retried command="users" kind="RETRY" cause="down""#
    );
}

#[cfg(feature = "axum")]
#[tokio::test(start_paused = true)]
async fn a_server_does_not_warn_of_each_error_that_it_answers() {
    use axum::response::IntoResponse;

    let (log, users) = (Log::at(Level::WARN), command(|it| it));
    for _ in 0..15 {
        drop(users.run(broken()).await.into_response());
    }
    assert_eq!(
        (log.lines("call").len(), log.lines("command").len()),
        (0, 1)
    );

    assert_eq!(Error::throttled("busy").into_response().status(), 503);

    for _ in 0..101 {
        drop(broken().await.into_response());
        tokio::time::advance(ms(100)).await;
    }
    let line =
        |count| format!(r#"WARN answered with an internal error count={count} cause="down""#);
    assert_eq!(log.lines("call"), [line(1), line(100)]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_linked_to_the_span_of_each_of_its_callers() {
    let links = Links::default();
    let (log, registry) = (Log::beside(links.clone(), Level::DEBUG), Registry::new());
    let load = |_: Vec<u32>| async { Err::<BatchResults<u32, ()>, _>("down".into()) };
    let names = registry.collapser("names");
    let names = names.build(&registry.command("users"), load).unwrap();
    let (first, second) = (info_span!("first"), info_span!("second"));
    let lookups = [(1, first.clone()), (2, first), (2, second)];
    join_all(lookups.map(|(id, span)| names.get(id).instrument(span))).await;

    let mut links = links.0.lock().unwrap();
    links.sort();
    assert_eq!(*links, [["batch", "first"], ["batch", "second"]]);
    let failure = &log.lines("call")[0];
    assert!(failure.starts_with(r#"DEBUG batch{collapser="names" keys=2}: the call failed"#));
}
