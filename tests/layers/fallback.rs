use std::{
    future::pending,
    sync::atomic::{AtomicU32, Ordering},
};

use ErrorKind::{Failure, FallbackRejected, Timeout};
use futures_util::future::join_all;
use tracing::Instrument;

use crate::backend::*;

fn key_of(request: &Request) -> u32 {
    request.key.unwrap()
}

#[tokio::test(start_paused = true)]
async fn every_form_answers_a_failure_but_not_a_bad_request() {
    let backend = Backend::default();
    let keep = || FallbackLayer::keep(key_of);
    for service in [
        backend.behind(FallbackLayer::value(70)),
        backend.behind(FallbackLayer::with(|_| Ok(70))),
        backend.behind(FallbackLayer::with_async(async |_| Ok(70))),
        backend.behind(keep().with(|_, key| Ok(key * 10))),
        backend.behind(keep().with_async(async |_, key| Ok(key * 10))),
        backend.behind(keep().service(service_fn(
            |key: u32| async move { Ok::<_, Down>(key * 10) },
        ))),
    ] {
        assert_eq!(
            at_once(&service, succeeds().keyed(7)),
            Ok(backend.seen().calls)
        );
        assert_eq!(at_once(&service, fails().keyed(7)), Ok(70));
        assert_eq!(
            at_once(&service, ends(Ending::BadRequest).keyed(7)),
            Err(ErrorKind::BadRequest)
        );
    }
}

#[tokio::test]
async fn another_service_gets_a_clone_of_the_request() {
    let replica = service_fn(|name: String| async move { Ok::<_, Down>(name.len()) });
    let service = FallbackLayer::service(replica).layer(service_fn(|_| async move { Err(Down) }));
    assert_eq!(service.oneshot("ada".to_owned()).await.unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn it_sees_the_cause_and_may_decline() {
    let only_timeouts = FallbackLayer::with(|error| match error.kind() {
        Timeout => Ok(SPARE),
        _ => Err(error.into()),
    });
    let service = Backend::default().behind((only_timeouts, TimeoutLayer::new(ms(10))));
    assert_eq!(call(&service, hangs()).await.brief(), Ok(SPARE));
    let declined = call(&service, fails()).await.unwrap_err();
    assert!(declined.find_source::<Down>().is_some() && declined.fallback_error().is_none());
}

#[tokio::test(start_paused = true)]
async fn when_it_fails_the_original_error_is_reported_with_its_own_beside_it() {
    let broken = FallbackLayer::with(|_| Err("no spare".into()));
    let service = Backend::default().behind((broken, TimeoutLayer::new(ms(10))));
    let error = call(&service, hangs()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.fallback_error().unwrap().kind()),
        (Timeout, Failure)
    );
    assert!(
        error.to_string().ends_with("(and its fallback: no spare)"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_eleventh_async_fallback_is_refused_before_it_starts() {
    static STARTED: AtomicU32 = AtomicU32::new(0);
    let layer = FallbackLayer::with_async(|_| {
        STARTED.fetch_add(1, Ordering::Relaxed);
        async {
            sleep(ms(100)).await;
            Ok(SPARE)
        }
    });
    let fail = || start(&Backend::default().behind(layer.clone()), fails());
    drop([(); 10].map(|()| fail()));
    let mut running = [(); 10].map(|()| fail());
    let error = fail().await.unwrap_err();
    assert!(error.find_source::<Down>().is_some());
    assert_eq!(error.fallback_error().unwrap().kind(), FallbackRejected);
    assert_eq!(STARTED.load(Ordering::Relaxed), 20);

    assert!(join_all(&mut running).await.iter().all(Result::is_ok));
    assert_eq!(fail().await.brief(), Ok(SPARE));
}

#[tokio::test(start_paused = true)]
async fn constant_and_synchronous_fallbacks_are_never_refused() {
    let backend = Backend::default();
    let users = command(|it| it.fallback_max_concurrent_requests(1));
    let hung = users.fallback_layer(FallbackLayer::with_async(|_| pending()));
    let hung = backend.behind(hung);
    let _holds_the_permit = start(&hung, fails());
    assert_eq!(users.snapshot().fallbacks_running, 1);
    for service in [
        backend.behind(users.fallback_layer(FallbackLayer::value(SPARE))),
        backend.behind(users.fallback_layer(FallbackLayer::with(|_| Ok(SPARE)))),
    ] {
        assert_eq!(at_once(&service, fails()), Ok(SPARE));
    }
}

#[tokio::test(start_paused = true)]
async fn an_async_fallback_has_its_own_timeout() {
    let hung = || FallbackLayer::with_async(|_| pending());
    for (layer, timeout) in [(hung(), 5000), (hung().timeout(ms(30)), 30)] {
        let (service, began) = (Backend::default().behind(layer), Instant::now());
        let error = call(&service, ends_after(100, Ending::Failure))
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.fallback_error().unwrap().kind()),
            (Failure, Timeout)
        );
        assert_eq!(began.elapsed(), ms(100 + timeout));
        assert!(
            error.to_string().contains("FallbackLayer::timeout"),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_an_async_fallback_frees_its_permit() {
    let layer = FallbackLayer::keep(key_of).with_async(|_, key| {
        if key == 1 {
            boom();
        }
        async move { if key == 2 { boom() } else { Ok(SPARE) } }
    });
    let service = Backend::default().behind(layer.max_concurrent_requests(1));
    let mut kept = [1, 2].map(|key| call(&service, fails().keyed(key)));
    for call in &mut kept {
        assert!(panics(call).await);
    }
    assert_eq!(at_once(&service, fails().keyed(3)), Ok(SPARE));
}

#[tokio::test(start_paused = true)]
async fn it_runs_after_the_bulkheads_permit_is_freed() {
    let semaphore = SemaphoreBulkheadLayer::new(1);
    let watched = semaphore.clone();
    let in_use = FallbackLayer::with(move |_| Ok(watched.in_use() as u32));
    let service = Backend::default().behind((in_use, TimeoutLayer::new(ms(10)), semaphore));
    assert_eq!(call(&service, fails()).await.brief(), Ok(0));
    assert_eq!(call(&service, hangs()).await.brief(), Ok(0));
}

#[tokio::test(start_paused = true)]
async fn its_answers_do_not_hide_timeouts_from_a_commands_breaker() {
    let command = command(|it| it.max_concurrent_requests(20));
    let service = Backend::default().behind(command.layer().fallback(FallbackLayer::value(SPARE)));
    let replies = join_all((0..20).map(|_| start(&service, hangs()))).await;
    assert!(replies.iter().all(Result::is_ok));
    assert_eq!(command.circuit_breaker().state(), CircuitState::Open);
}

#[tokio::test]
async fn it_runs_in_the_callers_scope_and_span() {
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let command = command(|it| it.isolation(Isolation::Thread));
    let run = command.run(async { Err(Down) }).fallback_async(async |_| {
        let span = tracing::Span::current().with_subscriber(|(id, subscriber)| {
            let spans = subscriber.downcast_ref::<tracing_subscriber::Registry>();
            let span = tracing_subscriber::registry::LookupSpan::span(spans.unwrap(), id);
            span.unwrap().scope().last().unwrap().name()
        });
        Ok((RequestScope::current().is_some(), span))
    });
    let seen = RequestScope::new().run(run.instrument(tracing::info_span!("request")));
    assert_eq!(seen.await.unwrap(), (true, Some("request")));
}

/// How many of three failing calls `fallback` refuses, and how long the others take.
async fn refused_and_waited(service: &Svc) -> (usize, std::time::Duration) {
    let began = Instant::now();
    let replies = futures_util::future::join_all([(); 3].map(|()| call(service, fails()))).await;
    let is_refused = |reply: &&Reply| {
        let error = reply.as_ref().unwrap_err().fallback_error().unwrap();
        error.kind() == ErrorKind::FallbackRejected
    };
    (replies.iter().filter(is_refused).count(), began.elapsed())
}

#[tokio::test(start_paused = true)]
async fn a_layers_own_limits_hold_until_a_command_sets_its_own_and_reach_no_other_layer() {
    let (backend, command) = (Backend::default(), command(|it| it));
    let plain = FallbackLayer::with_async(|_| std::future::pending());
    let strict = plain.clone().max_concurrent_requests(1).timeout(ms(100));
    let _unused = command.fallback_layer(plain.clone()).timeout(ms(1));

    for service in [
        backend.behind(plain.clone()),
        backend.behind(command.layer().fallback(plain)),
    ] {
        assert_eq!(refused_and_waited(&service).await, (0, ms(5000)));
    }
    let service = backend.behind(command.layer().fallback(strict));
    assert_eq!(refused_and_waited(&service).await, (2, ms(100)));
    command.update(|it| it.fallback_timeout(ms(200))).unwrap();
    assert_eq!(refused_and_waited(&service).await, (2, ms(200)));
}

#[tokio::test(start_paused = true)]
async fn a_commands_fallback_alone_counts_that_it_declined() {
    let command = command(|it| it);
    let declines = command.fallback_layer(FallbackLayer::with(|error| Err(error.into())));
    call(&Backend::default().behind(declines), fails())
        .await
        .unwrap_err();
    assert_eq!(command.snapshot().total[Event::FallbackMissing], 1);
}
