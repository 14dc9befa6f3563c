use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use futures_util::future::join_all;
use tokio::time::Instant;
use tower::{ServiceBuilder, ServiceExt};

use super::*;
use crate::support::logs::Log;

/// Each alone would change a call.
const STRICT: [fn(CommandSettings) -> CommandSettings; 9] = [
    |it| it.timeout(ms(10)),
    |it| it.force_open(true),
    |it| it.max_concurrent_requests(1),
    |it| it.max_concurrent_requests(1).max_wait(ms(60_000)),
    |it| it.adaptive_limit_enabled(true).max_adaptive_limit(1),
    |it| it.rate_limit(1, ms(60_000)),
    |it| it.isolation(Isolation::Thread),
    |it| it.inject_errors(100),
    |it| it.inject_hangs(100),
];

#[tokio::test(start_paused = true)]
async fn no_setting_delays_moves_or_ends_a_call() {
    for (strict, patience) in STRICT.into_iter().flat_map(|it| [(it, 0), (it, 9000)]) {
        let (command, began) = (observing(strict), Instant::now());
        command.circuit_breaker().force_open();
        let work = async || {
            answer_after(3000)
                .await
                .map(|()| (time_left(), thread::current().id()))
        };
        let context = CallContext::current().with_patience(ms(patience));
        for result in context
            .run(join_all((0..30).map(|_| command.run(work()))))
            .await
        {
            assert_eq!(result.unwrap(), (None, thread::current().id()));
        }
        assert_eq!(began.elapsed(), ms(3000));
        assert_eq!(command.snapshot().total[Event::Success], 30);
    }
}

#[tokio::test(start_paused = true)]
async fn a_callers_deadline_passes_through_and_is_not_kept() {
    let command = observing(|it| it.timeout(ms(10)));
    for left in [0, 500] {
        let work = async move {
            assert_eq!(time_left(), Some(ms(left)));
            answer_after(900).await
        };
        let context = CallContext::current().with_time_left(ms(left));
        context.run(command.run(work)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn fallbacks_caches_and_retries_begin_only_with_enforcing() {
    let (command, tries) = (observing(|it| it), Arc::new(AtomicUsize::new(0)));
    let counted = tries.clone();
    let service = ServiceBuilder::new()
        .layer(command.cache_layer(RequestCacheLayer::new(|(): &()| Some(()))))
        .layer(command.fallback_layer(FallbackLayer::value(())))
        .retry(command.retry_policy().idempotent_if(|(): &()| true))
        .layer(command.layer())
        .service_fn(move |()| {
            counted.fetch_add(1, Relaxed);
            broken()
        });
    let twice = async || {
        let calls = async {
            [
                service.clone().oneshot(()).await,
                service.clone().oneshot(()).await,
            ]
        };
        let results = RequestScope::new().run(calls).await;
        (results.map(|it| it.is_ok()), tries.swap(0, Relaxed))
    };
    assert_eq!(twice().await, ([false, false], 2));
    command.update(|it| it.observe_only(false)).unwrap();
    assert_eq!(twice().await, ([true, true], 3));
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_drops_the_work() {
    let (command, held) = (observing(|it| it.interrupt_on_timeout(false)), Arc::new(()));
    let work = held.clone();
    let call = command.run(async move { answer_after(900).await.map(|()| work) });
    tokio::time::timeout(ms(5), call).await.unwrap_err();
    assert_eq!(Arc::strong_count(&held), 1);
}

#[tokio::test(start_paused = true)]
async fn replicas_are_still_picked_well_but_each_call_is_sent_once() {
    let command = observing(|it| it.replicas(["up:80", "down:80"]).hedge(true));
    let attempts = Arc::new(AtomicUsize::new(0));
    let counted = attempts.clone();
    let replicas = command.balance(move |address| {
        let (is_up, attempts) = (address.name() == Some("up"), counted.clone());
        Ok(tower::service_fn(move |()| {
            attempts.fetch_add(1, Relaxed);
            async move {
                if is_up {
                    answer_after(20).await
                } else {
                    broken().await
                }
            }
        }))
    });
    let service = ServiceBuilder::new()
        .layer(command.layer())
        .service(replicas.idempotent_if(|()| true));
    for _ in 0..500 {
        drop(service.clone().oneshot(()).await);
    }
    assert_eq!(attempts.load(Relaxed), 500);
    assert!(command.snapshot().total[Event::Failure] < 50);
}

#[tokio::test]
async fn blocking_calls_outnumber_the_pool() {
    let command = observing(|it| it.isolation(Isolation::Thread).timeout_enabled(false));
    let all = Arc::new(std::sync::Barrier::new(15));
    let call =
        |all: Arc<std::sync::Barrier>| command.run_blocking(move || Ok::<_, Error>(all.wait()));
    let results = join_all((0..15).map(|_| call(all.clone()))).await;
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(seen(&command).would_have[Event::ThreadPoolRejected], 5);
}

#[tokio::test(start_paused = true)]
async fn a_file_switches_one_command_at_a_time() {
    let registry = Registry::adaptive();
    let passes = async || {
        let calls = ["a", "b"].map(|key| registry.command(key).run(answer_after(2000)));
        Vec::from_iter(join_all(calls).await.iter().map(Result::is_ok))
    };
    assert_eq!(passes().await, [false, false]);
    registry.observe_only(true);
    assert_eq!(passes().await, [true, true]);
    load(&registry, "hystrix.command.a.observeOnly=false");
    assert_eq!(passes().await, [false, true]);
    load(
        &registry,
        "hystrix.command.a.observeOnly=true\nhystrix.command.default.observeOnly=false",
    );
    assert_eq!(passes().await, [true, false]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_logged_or_exported_as_a_refusal() {
    // The only global subscriber of this target, since a local one can miss another test's events.
    let (log, registry) = (Log::global(), Registry::new());
    registry.observe_only(true);
    let mut changes = registry.subscribe();
    let command = registry.command("unlogged");
    for _ in 0..8 {
        join_all((0..15).map(|_| command.run(answer_after(1500)))).await;
    }

    let would_have = seen(&command).would_have;
    let scrape = registry.prometheus_scrape().await;
    let scrape = axum::response::IntoResponse::into_response(scrape).into_body();
    let scrape = axum::body::to_bytes(scrape, usize::MAX).await.unwrap();
    let has = |line: &str| {
        str::from_utf8(&scrape)
            .unwrap()
            .contains(&format!("\nhystrix_{line}\n"))
    };
    for event in [
        Event::Timeout,
        Event::SemaphoreRejected,
        Event::ShortCircuited,
    ] {
        let labels = format!(
            r#"{{command="unlogged",outcome="{}"}}"#,
            event.name().to_lowercase()
        );
        assert!(
            would_have[event] > 0
                && has(&format!("would_have_total{labels} {}", would_have[event]))
        );
        assert!(has(&format!("calls_total{labels} 0")));
    }
    assert!(has(r#"circuit_state{command="unlogged",state="closed"} 1"#));
    assert!(has(r#"circuit_forced{command="unlogged"} 0"#));
    assert_eq!(command.snapshot().diagnosis.condition, Condition::Healthy);
    assert!(changes.try_recv().is_err());
    let logged = || log.text().contains("unlogged");
    assert!(!logged());

    registry.observe_only(false);
    command.run(answer_after(1500)).await.unwrap_err();
    assert!(logged());
}
