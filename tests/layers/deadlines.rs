//! Calls inside other calls' timeouts, within one process.

use std::{future::ready, time::Duration};

use ErrorKind::{Failure, Timeout};
use futures_util::future::join;

use crate::backend::*;

fn under_timeout(millis: u64, inner: Svc) -> Svc {
    Svc::new(TimeoutLayer::new(ms(millis)).layer(inner))
}

fn pooled(pool: &ThreadPool, inner: Svc) -> Svc {
    Svc::new(ThreadPoolBulkheadLayer::new(pool.clone()).layer(inner))
}

/// A command with the default timeout of 1 s.
fn dependency() -> (Svc, Command, Backend) {
    let (command, backend) = (command(|it| it), Backend::default());
    (backend.behind(command.layer()), command, backend)
}

async fn time_left_behind(service: &Svc) -> Option<Duration> {
    let (report, reported) = std::sync::mpsc::channel();
    let work = move || {
        ready(
            report
                .send(time_left())
                .map_or(Ending::Failure, |()| Ending::Success),
        )
    };
    call(service, Request::new(work)).await.unwrap();
    reported.recv().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_gets_the_smaller_of_its_own_time_and_its_callers() {
    let backend = || Backend::default().bare();
    assert_eq!(time_left_behind(&backend()).await, None);
    for (outer, delay, inner, left) in [
        (1000, 0, 300, 300),
        (300, 0, 1000, 300),
        (1000, 800, 300, 200),
    ] {
        let service = under_timeout(outer, late(delay, under_timeout(inner, backend())));
        assert_eq!(time_left_behind(&service).await, Some(ms(left)));
        let began = Instant::now();
        assert_eq!(call(&service, hangs()).await.brief(), Err(Timeout));
        assert_eq!((began.elapsed(), time_left()), (ms(delay + left), None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_with_its_timeout_off_still_keeps_to_its_callers() {
    let command = command(|it| it.timeout_enabled(false));
    let service = under_timeout(300, Backend::default().behind(command.layer()));
    assert_eq!(time_left_behind(&service).await, Some(ms(300)));
    assert_eq!(call(&service, hangs()).await.brief(), Err(Timeout));
    assert_eq!(command.snapshot().total[Event::Timeout], 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_with_nothing_left_does_not_start() {
    let (service, command, backend) = dependency();
    let reply = call(&under_timeout(1000, late(1000, service)), succeeds()).await;
    assert_eq!(
        (reply.brief(), backend.seen().readiness_polls),
        (Err(Timeout), 0)
    );
    assert_eq!(command.snapshot().total[Event::DeadlineExceeded], 1);
    assert_eq!(health(command.circuit_breaker()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_stays_with_its_own_call() {
    let timed = under_timeout(100, Backend::default().bare());
    let sibling = late(10, Backend::default().bare());
    assert_eq!(
        join(call(&timed, hangs()), time_left_behind(&sibling))
            .await
            .1,
        None
    );

    let spawns = service_fn(|()| async move { tokio::spawn(async { time_left() }).await });
    assert_eq!(
        TimeoutLayer::new(ms(100))
            .layer(spawns)
            .oneshot(())
            .await
            .unwrap(),
        None
    );
}

#[tokio::test(start_paused = true)]
async fn with_no_success_an_inherited_deadline_counts_only_after_half_the_calls_own_timeout() {
    for (allowed, event, counts) in [
        (1, Event::DeadlineExceeded, (0, 0)),
        (499, Event::DeadlineExceeded, (0, 0)),
        (500, Event::Timeout, (1, 1)),
    ] {
        let (service, command, _) = dependency();
        assert_eq!(
            call(&under_timeout(allowed, service), hangs())
                .await
                .brief(),
            Err(Timeout)
        );
        assert_eq!(command.snapshot().total[event], 1, "{allowed} ms");
        assert_eq!(health(command.circuit_breaker()), counts, "{allowed} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn tiny_deadlines_cannot_open_a_circuit_but_a_hung_dependency_does() {
    for (allowed, state) in [(5, CircuitState::Closed), (600, CircuitState::Open)] {
        let (service, command, _) = dependency();
        let service = under_timeout(allowed, service);
        for _ in 0..3 {
            futures_util::future::join_all([(); 10].map(|()| call(&service, hangs()))).await;
        }
        assert_eq!(command.circuit_breaker().state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_echoes_a_short_deadline_is_excused() {
    for (allowed, fails_after, counts) in
        [(200, 195, (0, 0)), (200, 20, (1, 1)), (900, 895, (1, 1))]
    {
        let (service, command, _) = dependency();
        let reply = call(
            &under_timeout(allowed, service),
            ends_after(fails_after, Ending::Failure),
        )
        .await;
        assert_eq!(reply.brief(), Err(Failure));
        assert_eq!(
            health(command.circuit_breaker()),
            counts,
            "{fails_after} of {allowed} ms"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_cut_short_by_its_caller_says_nothing() {
    let (service, command, _) = dependency();
    repeat(20, &service, fails).await;
    advance(ms(5000)).await;
    assert_eq!(
        call(&under_timeout(5, service.clone()), hangs())
            .await
            .brief(),
        Err(Timeout)
    );
    assert_eq!(command.circuit_breaker().state(), CircuitState::HalfOpen);
    assert_eq!(at_once(&service, succeeds()), Ok(22));
}

#[tokio::test(start_paused = true)]
async fn the_slow_handler_is_blamed_and_not_the_call_it_made_late() {
    let (service, inner, _) = dependency();
    let outer = Registry::new().command("page");
    let page = Svc::new(outer.layer().layer(late(900, service)));
    let error = call(&page, takes(200)).await.unwrap_err();
    assert_eq!((error.kind(), error.command()), (Timeout, Some("page")));
    assert_eq!(outer.snapshot().total[Event::Timeout], 1);
    assert_eq!(
        [&outer, &inner].map(|it| health(it.circuit_breaker())),
        [(1, 1), (0, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn an_inner_fallback_still_answers() {
    let (backend, users) = (Backend::default(), command(|it| it));
    let quick = FallbackLayer::with_async(async |_| {
        sleep(ms(5)).await;
        Ok(SPARE)
    });
    for (service, took) in [
        (
            backend.behind(users.layer().fallback(FallbackLayer::value(SPARE))),
            270,
        ),
        (backend.behind(users.layer().fallback(quick)), 230),
    ] {
        let (chain, began) = (
            under_timeout(300, under_timeout(2000, service)),
            Instant::now(),
        );
        assert_eq!(
            (call(&chain, hangs()).await.brief(), began.elapsed()),
            (Ok(SPARE), ms(took))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_crosses_a_pool_with_time_kept_back_for_an_inner_fallback() {
    let _clock = hold_clock();
    advance(ms(3_600_000)).await;
    let pool = pool(|it| it);
    for (allowed, left, counts) in [(50, ms(81) / 2, (1, 0)), (800, ms(740), (2, 1))] {
        let (backend, users) = (Backend::default(), command(|it| it));
        let inner = backend.behind(users.layer().fallback(FallbackLayer::value(SPARE)));
        let service = under_timeout(allowed, pooled(&pool, inner));
        assert_eq!(time_left_behind(&service).await, Some(left));

        let hung = start(&service, hangs());
        backend.until_running(1).await;
        advance(left + ms(1)).await;
        assert_eq!(hung.await.brief(), Ok(SPARE));
        assert_eq!(health(users.circuit_breaker()), counts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_timeout_on_a_pool_is_the_outer_commands_timeout() {
    let _clock = hold_clock();
    let (service, _, backend) = dependency();
    let outer = Registry::new()
        .command_with("page", |it| it.isolation(Isolation::Thread))
        .unwrap();
    let hung = start(&Svc::new(outer.layer().layer(service)), hangs());
    backend.until_running(1).await;
    advance(ms(990)).await;
    assert_eq!(hung.await.brief(), Err(Timeout));
    assert_eq!(outer.snapshot().total[Event::Timeout], 1);
}

#[tokio::test(start_paused = true)]
async fn a_short_deadline_that_passes_in_a_pools_queue_is_excused() {
    let _clock = hold_clock();
    let (pool, breaker, backend) = (
        pool(|it| it.core_size(1).queue_size(1)),
        breaker(|it| it),
        Backend::default(),
    );
    let (request, release) = blocking();
    let _running = start(&pooled(&pool, backend.bare()), request);
    let guarded = CircuitBreakerLayer::new(breaker.clone()).layer(pooled(&pool, backend.bare()));
    let unpolled = start(
        &under_timeout(5, under_timeout(1000, Svc::new(guarded))),
        succeeds(),
    );
    advance(ms(5)).await;
    drop(release);
    eventually(|| pool.snapshot().active == 0).await;
    assert_eq!(
        (unpolled.await.brief(), backend.seen().calls),
        (Err(Timeout), 1)
    );
    assert_eq!(health(&breaker), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn one_callers_short_deadline_does_not_fail_those_who_share_its_call() {
    let (command, backend) = (command(|it| it), Backend::default());
    let service = backend.behind(command.layer().cache(by_key()));
    let both = |first: &Svc, second: &Svc| {
        RequestScope::new().run(join(
            call(first, takes(100).keyed(1)),
            call(second, takes(100).keyed(1)),
        ))
    };
    let hurried = under_timeout(10, service.clone());
    let (first, second) = both(&hurried, &service).await;
    assert_eq!((first.brief(), second.brief()), (Err(Timeout), Ok(2)));

    let (first, second) = both(&hurried, &hurried).await;
    assert_eq!(
        (first.brief(), second.brief()),
        (Err(Timeout), Err(Timeout))
    );
    assert_eq!(backend.seen().calls, 3);
}

#[tokio::test(start_paused = true)]
async fn an_async_fallbacks_timeout_is_a_deadline_like_any_other() {
    let breaker = breaker(|it| it);
    let replica = Backend::default().behind(CircuitBreakerLayer::new(breaker.clone()));
    let fallback = FallbackLayer::with_async(move |_| {
        assert_eq!(time_left(), Some(ms(5000)));
        let replica = late(1000, replica.clone());
        async move {
            sleep(ms(1000)).await;
            assert_eq!(time_left(), Some(ms(4000)));
            Ok(call(&replica, hangs()).await?)
        }
    });
    let error = call(&Backend::default().behind(fallback), fails())
        .await
        .unwrap_err();
    assert_eq!(error.fallback_error().unwrap().kind(), Timeout);
    assert_eq!(health(&breaker), (1, 1));
}

/// Each expiry frees the one place for the next in line, whose time is up too.
#[tokio::test(start_paused = true)]
async fn calls_whose_time_ran_out_while_they_waited_do_not_start() {
    for (allowed, counts) in [(1000, (5, 5)), (10, (0, 0))] {
        let backend = Backend::default();
        for one_at_a_time in [
            backend.behind(SemaphoreBulkheadLayer::new(1).max_wait(ms(5000))),
            backend.behind(tower::limit::ConcurrencyLimitLayer::new(1)),
        ] {
            let (breaker, calls_before) = (breaker(|it| it), backend.seen().calls);
            let guarded = Svc::new(CircuitBreakerLayer::new(breaker.clone()).layer(one_at_a_time));
            let service = under_timeout(allowed, under_timeout(1000, guarded));
            let calls = [(); 5].map(|()| start(&service, hangs()));
            for call in calls {
                assert_eq!(call.await.brief(), Err(Timeout));
            }
            assert_eq!(
                (backend.seen().calls - calls_before, health(&breaker)),
                (1, counts)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_answers_for_a_cached_call_with_nothing_left() {
    let layer = command(|it| it)
        .layer()
        .fallback(FallbackLayer::value(SPARE));
    let service = under_timeout(
        100,
        late(100, Backend::default().behind(layer.cache(by_key()))),
    );
    let reply = RequestScope::new().run(call(&service, succeeds().keyed(1)));
    assert_eq!(reply.await.brief(), Ok(SPARE));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_had_half_its_own_time_is_blamed_however_long_its_callers_was() {
    for (request, event) in [
        (hangs(), Event::Timeout),
        (ends_after(190, Ending::Failure), Event::Failure),
    ] {
        let command = command(|it| it.timeout(ms(300)));
        let service = under_timeout(
            10_000,
            late(9800, Backend::default().behind(command.layer())),
        );
        call(&service, request).await.unwrap_err();
        assert_eq!(command.snapshot().total[event], 1);
        assert_eq!(health(command.circuit_breaker()), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_patient_caller_does_not_share_what_a_hasty_ones_deadline_did() {
    for (allowed, hasty) in [(600, hangs()), (100, ends_after(90, Ending::Failure))] {
        let shared = Backend::default().behind(command(|it| it).layer().cache(by_key()));
        let calls = join(
            call(&under_timeout(allowed, shared.clone()), hasty.keyed(1)),
            call(&shared, succeeds().keyed(1)),
        );
        let (hasty, patient) = RequestScope::new().run(calls).await;
        assert_eq!((hasty.is_err(), patient.brief()), (true, Ok(2)));
    }
}

/// On several threads, the outer of two timers for one moment can wake the call before the inner
/// has fired.
#[tokio::test(start_paused = true)]
async fn an_inherited_deadline_passes_without_waiting_for_its_timer() {
    use futures_util::FutureExt;

    let inner = under_timeout(1000, Backend::default().bare());
    let answered = Svc::new(FallbackLayer::value(SPARE).layer(inner));
    let call = start(&under_timeout(100, answered), hangs());
    // Its first poll moves the clock, and fires no timer.
    advance(ms(100)).now_or_never();
    assert_eq!(call.now_or_never().map(Reply::brief), Some(Ok(SPARE)));
}

#[tokio::test(start_paused = true)]
async fn an_async_fallback_does_not_hide_a_deadline_that_its_call_is_awaited_under() {
    let fallback = FallbackLayer::with_async(|_| ready(Ok(None)));
    let mut service = fallback.layer(service_fn(|()| async { Ok::<_, Error>(time_left()) }));
    let made_outside = service.call(());
    let left = command(|it| it).run_borrowed(made_outside).await;
    assert_eq!(left.unwrap(), Some(ms(750)));
}
