use CircuitState::{Closed, HalfOpen, Open};
use ErrorKind::{SemaphoreRejected, ShortCircuited, Timeout};
use futures_util::future::join_all;

use crate::backend::*;

const SLEEP: u64 = 5000;

pub(crate) fn guarded(breaker: &CircuitBreaker) -> (Svc, Backend) {
    let backend = Backend::default();
    (
        backend.behind(CircuitBreakerLayer::new(breaker.clone())),
        backend,
    )
}

/// Opens at the first error.
fn touchy() -> CircuitBreaker {
    breaker(|it| it.request_volume_threshold(1).error_threshold_percentage(1))
}

async fn trip_and_sleep(breaker: &CircuitBreaker) {
    repeat(1, &guarded(breaker).0, fails).await;
    assert_eq!(breaker.state(), Open);
    advance(ms(SLEEP)).await;
}

fn over_semaphore(breaker: &CircuitBreaker, timeout: u64, bulkhead: SemaphoreBulkheadLayer) -> Svc {
    Backend::default().behind((
        CircuitBreakerLayer::new(breaker.clone()),
        TimeoutLayer::new(ms(timeout)),
        bulkhead,
    ))
}

fn changes(
    receiver: &mut tokio::sync::broadcast::Receiver<StateChange>,
) -> Vec<(CircuitState, ChangeCause)> {
    std::iter::from_fn(|| receiver.try_recv().ok())
        .map(|change| (change.to, change.cause))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn by_default_the_twentieth_error_opens_it_for_five_seconds() {
    let breaker = breaker(|it| it);
    let (service, _) = guarded(&breaker);
    advance(ms(3_600_000)).await;
    repeat(19, &service, fails).await;
    assert_eq!(breaker.state(), Closed);
    repeat(1, &service, fails).await;
    assert_eq!(breaker.state(), Open);

    advance(ms(SLEEP - 1)).await;
    let refusal = call(&service, succeeds()).await.unwrap_err();
    assert_eq!(
        (refusal.kind(), refusal.retry_after()),
        (ShortCircuited, Some(ms(1)))
    );
    assert_eq!(breaker.snapshot().next_probe_in, Some(ms(1)));
    advance(ms(1)).await;
    assert_eq!(at_once(&service, succeeds()), Ok(21));
}

#[tokio::test(start_paused = true)]
async fn the_percentage_is_exact() {
    for (percentage, successes, errors_needed) in [
        (50, 20, 20),
        (33, 67, 33),
        (34, 40, 21),
        (1, 100, 2),
        (100, 0, 20),
    ] {
        let breaker = breaker(|it| it.error_threshold_percentage(percentage));
        let (service, _) = guarded(&breaker);
        repeat(successes, &service, succeeds).await;
        repeat(errors_needed - 1, &service, fails).await;
        assert_eq!(breaker.state(), Closed, "{percentage}%");
        repeat(1, &service, fails).await;
        assert_eq!(breaker.state(), Open, "{percentage}%");
    }
}

#[tokio::test(start_paused = true)]
async fn one_success_keeps_it_below_a_hundred_percent() {
    let breaker = breaker(|it| it.error_threshold_percentage(100));
    let (service, _) = guarded(&breaker);
    repeat(1, &service, succeeds).await;
    repeat(500, &service, fails).await;
    assert_eq!(
        (breaker.state(), breaker.snapshot().error_percentage()),
        (Closed, 99)
    );
}

#[tokio::test(start_paused = true)]
async fn a_success_that_completes_the_volume_opens_it() {
    let breaker = breaker(|it| it);
    let (service, _) = guarded(&breaker);
    repeat(10, &service, fails).await;
    repeat(9, &service, succeeds).await;
    assert_eq!(breaker.state(), Closed);
    repeat(1, &service, succeeds).await;
    assert_eq!(breaker.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn the_window_rolls_and_a_call_counts_when_it_ends() {
    let breaker = breaker(|it| it);
    let (service, _) = guarded(&breaker);
    let slow = start(&service, ends_after(6000, Ending::Failure));
    repeat(3, &service, succeeds).await;
    assert_eq!(health(&breaker), (3, 0));
    slow.await.unwrap_err();
    for (wait, counts) in [(3999, (4, 1)), (1, (1, 1)), (5999, (1, 1)), (1, (0, 0))] {
        advance(ms(wait)).await;
        assert_eq!(health(&breaker), counts);
    }
}

#[tokio::test(start_paused = true)]
async fn old_successes_stop_diluting_errors() {
    let breaker = breaker(|it| it);
    let (service, _) = guarded(&breaker);
    repeat(100, &service, succeeds).await;
    advance(ms(5000)).await;
    repeat(20, &service, fails).await;
    advance(ms(5000)).await;
    assert_eq!(breaker.state(), Closed);
    repeat(1, &service, succeeds).await;
    assert_eq!(breaker.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn callers_who_leave_count_only_once_the_call_is_overdue() {
    for (after, state) in [(499, Closed), (500, Open)] {
        let breaker = touchy();
        let service = over_semaphore(&breaker, 1000, SemaphoreBulkheadLayer::new(100));
        let calls: Vec<_> = (0..100).map(|_| start(&service, hangs())).collect();
        advance(ms(after)).await;
        drop(calls);
        let counted = if state == Open { 100 } else { 0 };
        assert_eq!(
            (breaker.state(), health(&breaker)),
            (state, (counted, counted))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_past_the_bulkhead_opens_it_only_if_rejections_count() {
    for (count_rejections, state) in [(false, Closed), (true, Open)] {
        let breaker = breaker(|it| it.count_rejections(count_rejections));
        let service = over_semaphore(&breaker, 1000, SemaphoreBulkheadLayer::new(1));
        join_all((0..50).map(|_| start(&service, takes(100)))).await;
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn rejections_count_while_the_window_has_a_timeout_and_no_success() {
    for (successes, state, counts) in [(0, Open, (20, 20)), (1, Closed, (2, 1))] {
        let breaker = breaker(|it| it);
        let service = over_semaphore(&breaker, 3000, SemaphoreBulkheadLayer::new(1));
        repeat(successes, &service, succeeds).await;
        let hung = start(&service, hangs());
        repeat(30, &service, succeeds).await;
        assert_eq!(health(&breaker).1, 0);
        assert_eq!(hung.await.brief(), Err(Timeout));

        let _hung = start(&service, hangs());
        repeat(30, &service, succeeds).await;
        assert_eq!((breaker.state(), health(&breaker)), (state, counts));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_does_not_make_rejections_count() {
    let breaker = breaker(|it| it);
    let service = over_semaphore(&breaker, 3000, SemaphoreBulkheadLayer::new(1));
    repeat(1, &service, fails).await;
    let _running = start(&service, hangs());
    repeat(30, &service, succeeds).await;
    assert_eq!(health(&breaker), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_hundred_callers_get_one_probe() {
    let breaker = touchy();
    trip_and_sleep(&breaker).await;
    let (service, backend) = guarded(&breaker);
    let replies = join_all((0..100).map(|_| start(&service, takes(10)))).await;
    let refused = replies
        .into_iter()
        .filter(|it| it.clone().brief() == Err(ShortCircuited));
    assert_eq!((refused.count(), backend.seen().calls), (99, 1));
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_says_nothing_frees_its_place_at_once() {
    let breaker = touchy();
    trip_and_sleep(&breaker).await;
    let (mut service, backend) = guarded(&breaker);
    drop(service.call(hangs()));
    drop(start(&service, hangs()));
    assert_eq!(
        at_once(&service, ends(Ending::BadRequest)),
        Err(ErrorKind::BadRequest)
    );
    let full = SemaphoreBulkheadLayer::new(1);
    let _running = start(&Backend::default().behind(&full), hangs());
    assert_eq!(
        at_once(&over_semaphore(&breaker, 1000, full), succeeds()),
        Err(SemaphoreRejected)
    );
    assert_eq!((breaker.state(), backend.seen().calls), (HalfOpen, 3));
    assert_eq!(
        (at_once(&service, succeeds()), breaker.state()),
        (Ok(4), Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_panics_or_times_out_has_failed() {
    let breaker = touchy();
    trip_and_sleep(&breaker).await;
    let service = over_semaphore(&breaker, 1000, SemaphoreBulkheadLayer::new(1));
    for request in [panics_in_call(), ends(Ending::Panic), hangs()] {
        panics(call(&service, request)).await;
        assert_eq!(breaker.snapshot().next_probe_in, Some(ms(SLEEP)));
        assert_eq!(breaker.state(), Open);
        advance(ms(SLEEP)).await;
    }
    assert_eq!(
        (at_once(&service, succeeds()), breaker.state()),
        (Ok(4), Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn a_hung_probe_is_joined_by_another_and_the_first_to_end_decides() {
    for first_to_end in [0, 1] {
        for (ending, other_ending, state) in [
            (Ending::Success, Ending::Failure, Closed),
            (Ending::Failure, Ending::Success, Open),
        ] {
            let breaker = touchy();
            trip_and_sleep(&breaker).await;
            let (service, backend) = guarded(&breaker);
            let mut probes = Vec::new();
            for wait in [1, 0] {
                let (request, release) = held();
                probes.push((start(&service, request), release));
                advance(ms(SLEEP - 1)).await;
                assert_eq!(at_once(&service, succeeds()), Err(ShortCircuited));
                advance(ms(wait)).await;
            }
            assert_eq!(backend.seen().running, 2);
            probes.swap(0, first_to_end);
            for ((probe, release), ending) in probes.into_iter().zip([ending, other_ending]) {
                release.end(ending);
                let _ = probe.await;
                assert_eq!(breaker.state(), state);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_an_older_probe_does_not_free_the_newer_ones_place() {
    let breaker = touchy();
    trip_and_sleep(&breaker).await;
    let (service, _) = guarded(&breaker);
    let older = start(&service, hangs());
    advance(ms(SLEEP)).await;
    let _newer = start(&service, hangs());
    drop(older);
    assert_eq!(at_once(&service, succeeds()), Err(ShortCircuited));
}

#[tokio::test(start_paused = true)]
async fn results_from_before_a_change_of_state_decide_nothing() {
    let breaker = touchy();
    let (mut events, (service, _)) = (breaker.subscribe(), guarded(&breaker));
    let [
        fails_while_open,
        succeeds_while_half_open,
        fails_once_closed,
        succeeds_once_closed,
    ] = [
        (1000, Ending::Failure),
        (6000, Ending::Success),
        (8000, Ending::Failure),
        (8000, Ending::Success),
    ]
    .map(|(millis, ending)| start(&service, ends_after(millis, ending)));
    repeat(1, &service, fails).await;

    fails_while_open.await.unwrap_err();
    advance(ms(SLEEP - 1000)).await;
    let probe = start(&service, takes(2000));
    succeeds_while_half_open.await.unwrap();
    assert_eq!(at_once(&service, succeeds()), Err(ShortCircuited));
    probe.await.unwrap();
    fails_once_closed.await.unwrap_err();
    succeeds_once_closed.await.unwrap();

    assert_eq!(health(&breaker), (1, 0));
    assert_eq!(
        changes(&mut events),
        [
            (Open, ChangeCause::ErrorRate),
            (HalfOpen, ChangeCause::Probing),
            (Closed, ChangeCause::ProbeSucceeded)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn forced_open_it_never_probes_or_touches_the_backend() {
    let breaker = touchy();
    let (mut events, (service, backend)) = (breaker.subscribe(), guarded(&breaker));
    backend.set(Readiness::Never);
    breaker.force_open();
    breaker.force_open();
    advance(ms(100 * SLEEP)).await;
    assert_eq!(at_once(&service, succeeds()), Err(ShortCircuited));
    assert_eq!(backend.seen().readiness_polls, 0);
    let snapshot = breaker.snapshot();
    assert_eq!((snapshot.forced, snapshot.next_probe_in), (true, None));

    breaker.clear_force();
    breaker.clear_force();
    assert_eq!(
        changes(&mut events),
        [(Open, ChangeCause::Forced), (Closed, ChangeCause::Forced)]
    );
}

#[tokio::test(start_paused = true)]
async fn forced_closed_it_counts_but_never_opens() {
    let breaker = touchy();
    trip_and_sleep(&breaker).await;
    let (mut events, (service, _)) = (breaker.subscribe(), guarded(&breaker));
    breaker.force_closed();
    repeat(30, &service, fails).await;
    assert_eq!(health(&breaker), (30, 30));
    breaker.clear_force();
    assert_eq!(changes(&mut events), [(Closed, ChangeCause::Forced)]);
    repeat(1, &service, fails).await;
    assert_eq!(breaker.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn a_probe_cannot_close_a_circuit_that_was_forced_open_meanwhile() {
    let breaker = touchy();
    trip_and_sleep(&breaker).await;
    let probe = start(&guarded(&breaker).0, takes(10));
    breaker.force_open();
    probe.await.unwrap();
    assert_eq!(breaker.state(), Open);
}

#[test]
fn a_snapshot_has_the_last_eight_changes() {
    let breaker = touchy();
    for _ in 0..10 {
        breaker.force_open();
        breaker.clear_force();
    }
    breaker.force_open();
    let recent = breaker.snapshot().recent_changes;
    let last = &recent[7];
    assert_eq!(
        (recent.len(), &*last.name, last.from, last.to),
        (8, "users", Closed, Open)
    );
}

#[test]
fn threads_that_share_it_lose_no_count_and_open_it_once() {
    let breaker = breaker(|it| {
        let day = ms(86_400_000);
        it.rolling_window(day)
            .sleep_window(day)
            .request_volume_threshold(4001)
    });
    let (mut events, (service, _)) = (breaker.subscribe(), guarded(&breaker));
    let on_four_threads = |request: fn(usize) -> Request| {
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| {
                    for n in 0..1000 {
                        let _ = at_once(&service, request(n));
                    }
                });
            }
        });
    };
    on_four_threads(|n| if n % 4 == 3 { fails() } else { succeeds() });
    assert_eq!(health(&breaker), (4000, 1000));
    on_four_threads(|_| fails());
    assert_eq!(health(&breaker), (6000, 3000));
    assert_eq!(changes(&mut events), [(Open, ChangeCause::ErrorRate)]);
}

#[test]
fn a_bad_setting_is_an_error_that_names_it() {
    let builder = || CircuitBreaker::builder("users");
    for (builder, name) in [
        (
            builder().error_threshold_percentage(0),
            "error_threshold_percentage",
        ),
        (
            builder().error_threshold_percentage(101),
            "error_threshold_percentage",
        ),
        (builder().rolling_window(ms(0)), "rolling_window"),
        (builder().probes_to_close(0), "probes_to_close"),
        (
            builder().slow_call_threshold_percentage(101),
            "slow_call_threshold_percentage",
        ),
    ] {
        let message = builder.build().unwrap_err().to_string();
        assert!(
            message.contains("`users`") && message.contains(name),
            "{message}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn extreme_durations_do_not_overflow() {
    for length in [std::time::Duration::from_nanos(1), std::time::Duration::MAX] {
        let breaker = breaker(|it| {
            it.request_volume_threshold(1)
                .rolling_window(length)
                .sleep_window(length)
                .max_sleep_window(length)
        });
        let (service, backend) = guarded(&breaker);
        for _ in 0..100 {
            repeat(1, &service, fails).await;
            advance(ms(86_400_000)).await;
        }
        let probes = if length > ms(1) { 0 } else { 99 };
        assert_eq!(
            (breaker.snapshot().state, backend.seen().calls),
            (Open, 1 + probes)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_ends_with_the_last_handle_even_after_a_call() {
    let breaker = touchy();
    let mut receiver = breaker.subscribe();
    let service = tower::ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(breaker))
        .service_fn(async |()| Ok::<_, Error>(()));
    tower::ServiceExt::oneshot(service, ()).await.unwrap();
    assert!(receiver.try_recv().is_err() && receiver.is_closed());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_outlives_the_last_handle_still_tells_subscribers() {
    let breaker = touchy();
    let mut receiver = breaker.subscribe();
    let service = Backend::default().behind(CircuitBreakerLayer::new(breaker));
    let reply = call(&service, fails());
    drop(service);
    reply.await.unwrap_err();
    assert_eq!(receiver.try_recv().unwrap().to, CircuitState::Open);
    assert!(receiver.is_closed());
}

#[tokio::test(start_paused = true)]
async fn a_refusal_says_how_long_to_wait_and_what_holds_the_circuit() {
    let breaker = touchy();
    let service = guarded(&breaker).0;
    trip_and_sleep(&breaker).await;
    let _probe = start(&service, hangs());
    let error = call(&service, succeeds()).await.unwrap_err();
    assert_eq!(error.retry_after(), Some(ms(1000)));
    assert!(error.to_string().ends_with("a probe is running"), "{error}");

    breaker.force_open();
    let error = call(&service, succeeds()).await.unwrap_err();
    assert!(error.to_string().contains("`clear_force`"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_result_from_before_any_number_of_outages_decides_nothing() {
    let breaker = touchy();
    let service = guarded(&breaker).0;
    for _ in 0..3 {
        let (request, release) = held();
        let old = start(&service, request);
        trip_and_sleep(&breaker).await;
        repeat(1, &service, succeeds).await;
        release.end(Ending::Failure);
        old.await.unwrap_err();
        assert_eq!(
            (breaker.name(), breaker.state(), health(&breaker)),
            ("users", Closed, (1, 0))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn timeouts_and_slow_calls_leave_the_window_with_the_rest() {
    let breaker = breaker(|it| it.slow_call_duration(ms(10)));
    let inner = ServiceBuilder::new().layer(CircuitBreakerLayer::new(breaker.clone()));
    let backend = Backend::default();
    let timed = backend.behind(inner.clone().layer(TimeoutLayer::new(ms(20))));
    let bulkhead = SemaphoreBulkheadLayer::new(1);
    let _running = start(&backend.behind(bulkhead.clone()), hangs());
    let full = backend.behind(inner.layer(bulkhead));
    repeat(1, &timed, hangs).await;
    assert_eq!(breaker.snapshot().slow_calls, 1);

    advance(ms(10_500)).await;
    repeat(1, &full, succeeds).await;
    assert_eq!(
        (health(&breaker), breaker.snapshot().slow_calls),
        ((0, 0), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_timed_success_at_the_end_of_a_bucket_is_in_the_next() {
    let breaker = breaker(|it| it.slow_call_duration(ms(9000)));
    call(&guarded(&breaker).0, takes(500)).await.unwrap();
    advance(ms(9999)).await;
    assert_eq!(health(&breaker), (1, 0));
}
