use std::{future::ready, sync::mpsc, thread};

use ErrorKind::{ThreadPoolRejected, Timeout};
use futures_util::future::join_all;
use tracing::{Instrument, Span};

use crate::backend::*;

fn on(pool: &ThreadPool) -> (Svc, Backend) {
    let backend = Backend::default();
    let layers = (
        TimeoutLayer::new(ms(50)),
        ThreadPoolBulkheadLayer::new(pool.clone()),
    );
    (backend.behind(layers), backend)
}

fn block(service: &Svc, calls: usize) -> (Vec<Call>, Vec<Release>) {
    let start = |(request, release)| (start(service, request), release);
    (0..calls).map(|_| start(blocking())).unzip()
}

/// What `look` gives inside `Service::call`, on one of `pool`'s threads.
async fn look_from<T: Send + 'static>(pool: &ThreadPool, look: fn() -> T) -> T {
    let inner = service_fn(move |()| ready(Ok::<_, Error>(look())));
    let service = ThreadPoolBulkheadLayer::new(pool.clone()).layer(inner);
    service.oneshot(()).await.unwrap()
}

#[tokio::test]
async fn calls_run_on_named_threads_that_start_on_demand() {
    let pool = pool(|it| it.core_size(1));
    assert_eq!(pool.snapshot().threads, 0);
    for _ in 0..3 {
        let name = look_from(&pool, || thread::current().name().map(String::from)).await;
        assert_eq!(name.unwrap(), "hystrix-users-1");
    }
}

#[tokio::test]
async fn any_name_makes_a_thread() {
    let pool = ThreadPool::builder("a\0b").build().unwrap();
    assert_eq!(look_from(&pool, || 7).await, 7);
}

#[tokio::test]
async fn calls_use_the_callers_runtime() {
    let pool = pool(|it| it);
    let runtime = || tokio::runtime::Handle::current().id();
    assert_eq!(look_from(&pool, runtime).await, runtime());
    let service = Backend::default().behind(ThreadPoolBulkheadLayer::new(pool));
    assert_eq!(call(&service, takes(1)).await.brief(), Ok(1));
}

#[test]
fn a_call_outside_any_runtime_is_an_error() {
    let service = Backend::default().behind(ThreadPoolBulkheadLayer::new(pool(|it| it)));
    assert_eq!(at_once(&service, succeeds()), Err(ErrorKind::Failure));
}

#[tokio::test(start_paused = true)]
async fn it_grows_to_its_maximum_before_anything_queues() {
    let _clock = hold_clock();
    for (pool, running, queued) in [
        (pool(|it| it), 10, 0),
        (
            pool(|it| it.core_size(1).maximum_size(40).queue_size(25)),
            40,
            25,
        ),
    ] {
        let (service, backend) = on(&pool);
        let (calls, releases) = block(&service, running + queued);
        assert_eq!(at_once(&service, succeeds()), Err(ThreadPoolRejected));
        backend.until_running(running).await;
        let full = pool.snapshot();
        assert_eq!(
            (full.threads, full.active, full.queued),
            (running, running, queued)
        );

        drop(releases);
        assert!(join_all(calls).await.iter().all(Result::is_ok));
        let idle = pool.snapshot();
        assert_eq!(
            (backend.seen().peak, idle.peak_active, idle.active),
            (running, running, 0)
        );
        assert_eq!(
            (idle.total_executed, idle.total_rejected),
            ((running + queued) as u64, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn queued_calls_run_in_order() {
    let _clock = hold_clock();
    let (service, _) = on(&pool(|it| it.core_size(1).queue_size(4)));
    let (calls, releases) = block(&service, 5);
    drop(releases);
    for (call, number) in calls.into_iter().zip(1..) {
        assert_eq!(call.await.brief(), Ok(number));
    }
}

#[tokio::test(start_paused = true)]
async fn every_thread_retires_after_the_keep_alive() {
    let _clock = hold_clock();
    let pool = pool(|it| it.core_size(3).keep_alive(ms(1)));
    let (service, backend) = on(&pool);
    for _ in 0..2 {
        let (calls, releases) = block(&service, 3);
        backend.until_running(3).await;
        drop(releases);
        join_all(calls).await;
        eventually(|| pool.snapshot().threads == 0).await;
    }
    assert_eq!(pool.snapshot().most_threads, 3);
}

#[tokio::test]
async fn the_slot_is_free_before_the_caller_sees_the_result() {
    for keep_alive in [ms(0), std::time::Duration::MAX] {
        let layer = ThreadPoolBulkheadLayer::new(pool(|it| it.core_size(1).keep_alive(keep_alive)));
        let service = Backend::default().behind(layer);
        for number in 1..=300 {
            assert_eq!(call(&service, succeeds()).await.brief(), Ok(number));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn blocking_work_times_out_on_time_and_keeps_its_slot() {
    let _clock = hold_clock();
    let stuck = pool(|it| it.core_size(2));
    let (service, backend) = on(&stuck);
    let (calls, releases) = block(&service, 2);
    backend.until_running(2).await;
    advance(ms(50)).await;
    for call in calls {
        assert_eq!(call.await.brief(), Err(Timeout));
    }
    assert_eq!(at_once(&service, succeeds()), Err(ThreadPoolRejected));
    let (other, _) = on(&pool(|it| it));
    assert_eq!(call(&other, succeeds()).await.brief(), Ok(1));

    drop(releases);
    eventually(|| stuck.snapshot().active == 0).await;
    assert_eq!(call(&service, succeeds()).await.brief(), Ok(3));
    assert_eq!(backend.seen().peak, 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_expires_in_the_queue_leaves_it_and_never_runs() {
    let _clock = hold_clock();
    let pool = pool(|it| it.core_size(1).queue_size(1));
    let (service, backend) = on(&pool);
    let (_running, releases) = block(&service, 1);
    backend.until_running(1).await;
    let request = succeeds();
    let (alive, mut queued) = (request.watch(), start(&service, request));
    advance(ms(50)).await;
    assert_eq!((&mut queued).await.brief(), Err(Timeout));
    assert_eq!((pool.snapshot().queued, alive.strong_count()), (0, 0));
    drop(releases);
    assert_eq!(call(&service, succeeds()).await.brief(), Ok(2));
}

#[tokio::test(start_paused = true)]
async fn nor_does_it_run_if_its_caller_is_too_busy_to_notice() {
    let _clock = hold_clock();
    advance(ms(3_600_000)).await;
    let pool = pool(|it| it.core_size(1).queue_size(1));
    let (service, backend) = on(&pool);
    let (_running, releases) = block(&service, 1);
    backend.until_running(1).await;
    let unpolled = start(&service, succeeds());
    advance(ms(50)).await;
    drop(releases);
    eventually(|| pool.snapshot().active == 0).await;
    assert_eq!(
        (unpolled.await.brief(), backend.seen().calls),
        (Err(Timeout), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn blocking_code_can_ask_whether_it_was_cancelled() {
    let _clock = hold_clock();
    assert!(!is_cancelled());
    for times_out in [true, false] {
        let (service, _) = on(&pool(|it| it));
        let ((answer, answers), (ask, asked)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            answer.send(is_cancelled()).unwrap();
            asked.recv().unwrap();
            answer.send(is_cancelled()).unwrap();
            ready(Ending::Success)
        };
        let running = start(&service, Request::new(work));
        assert_eq!(answers.recv(), Ok(false));
        if times_out {
            advance(ms(50)).await;
            running.await.unwrap_err();
        } else {
            drop(running);
        }
        ask.send(()).unwrap();
        assert_eq!(answers.recv(), Ok(true));
    }
}

#[tokio::test]
async fn the_scope_deadline_and_span_follow_a_call_and_do_not_stay() {
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let pool = pool(|it| it.core_size(1));
    let context = || {
        let span = Span::current().metadata().map(|span| span.name());
        (
            RequestScope::current().is_some(),
            time_left().is_some(),
            span,
        )
    };
    let look = service_fn(|()| async { Ok::<_, Error>(look_from(&pool, context).await) });
    let timed = TimeoutLayer::new(ms(600_000)).layer(look).oneshot(());
    let inside = RequestScope::new().run(timed.instrument(tracing::info_span!("request")));
    assert_eq!(inside.await.unwrap(), (true, true, Some("request")));
    assert_eq!(look_from(&pool, context).await, (false, false, None));
}

#[tokio::test(start_paused = true)]
async fn it_is_resized_while_calls_run() {
    let _clock = hold_clock();
    let pool = pool(|it| it.core_size(1).queue_size(2));
    let (service, backend) = on(&pool);
    let (mut calls, mut releases) = block(&service, 3);
    pool.update(|it| it.core_size(3)).unwrap();
    backend.until_running(3).await;

    pool.update(|it| it.core_size(1).queue_size(0)).unwrap();
    while let Some(call) = calls.pop() {
        assert_eq!(at_once(&service, succeeds()), Err(ThreadPoolRejected));
        releases.pop();
        call.await.unwrap();
    }
    assert_eq!(call(&service, succeeds()).await.brief(), Ok(4));
    eventually(|| pool.snapshot().threads == 1).await;
}

#[tokio::test(start_paused = true)]
async fn queued_calls_still_run_after_the_last_handle_is_dropped() {
    let _clock = hold_clock();
    let (calls, releases) = block(&on(&pool(|it| it.core_size(1).queue_size(2))).0, 3);
    drop(releases);
    assert!(join_all(calls).await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn a_response_that_panics_when_dropped_costs_no_thread() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            boom();
        }
    }
    let pool = pool(|it| it.core_size(1).queue_size(1));
    let ((began, has_begun), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let inner = service_fn(move |released: mpsc::Receiver<()>| {
        began.send(()).unwrap();
        released.recv().unwrap_err();
        ready(Ok::<_, Error>(Bomb))
    });
    let abandoned = ThreadPoolBulkheadLayer::new(pool.clone())
        .layer(inner)
        .call(released);
    has_begun.recv().unwrap();
    drop((abandoned, release));
    assert_eq!(look_from(&pool, || 7).await, 7);
}

#[test]
fn a_bad_size_is_an_error_and_changes_nothing() {
    let pool = pool(|it| it.core_size(2));
    for change in [
        |it: ThreadPoolBuilder| it.core_size(0),
        |it: ThreadPoolBuilder| it.core_size(usize::MAX),
        |it: ThreadPoolBuilder| it.queue_size(usize::MAX),
        |it: ThreadPoolBuilder| it.core_size(4).maximum_size(3),
    ] {
        assert!(change(ThreadPool::builder("users")).build().is_err());
        assert!(pool.update(change).is_err());
        assert_eq!(
            (pool.snapshot().maximum_size, pool.snapshot().queue_size),
            (2, 0)
        );
    }
}

#[test]
fn a_maximum_below_the_core_size_is_an_error() {
    let error = ThreadPool::builder("users")
        .maximum_size(4)
        .build()
        .unwrap_err();
    assert!(error.to_string().contains("core_size"), "{error}");
}

#[tokio::test]
async fn a_rejection_names_the_size_that_is_in_force() {
    for (maximum, advice) in [(1, "raise `core_size`"), (2, "raise `maximum_size`")] {
        let pool = pool(|it| it.core_size(1).maximum_size(maximum));
        let service = Backend::default().behind(ThreadPoolBulkheadLayer::new(pool));
        let _running: Vec<_> = (0..maximum).map(|_| start(&service, hangs())).collect();
        let error = call(&service, succeeds()).await.unwrap_err();
        assert!(error.to_string().contains(advice), "{error}");
    }
}

#[tokio::test]
async fn a_call_that_leaves_the_queue_takes_no_other_with_it() {
    let pool = pool(|it| it.core_size(1).queue_size(3));
    assert_eq!(pool.name(), "users");
    for leaving in 0..3 {
        let backend = Backend::default();
        let service = backend.behind(ThreadPoolBulkheadLayer::new(pool.clone()));
        let (running, releases) = block(&service, 1);
        backend.until_running(1).await;
        let mut queued: Vec<_> = (0..3).map(|_| start(&service, succeeds())).collect();
        drop((queued.remove(leaving), releases));
        let replies = join_all(running.into_iter().chain(queued)).await;
        let replies: Vec<_> = replies.into_iter().map(Reply::brief).collect();
        assert_eq!(replies, [Ok(1), Ok(2), Ok(3)]);
    }
}

#[tokio::test]
async fn each_thread_has_its_own_number() {
    let pool = pool(|it| it.core_size(2));
    let backend = Backend::default();
    let _busy = block(
        &backend.behind(ThreadPoolBulkheadLayer::new(pool.clone())),
        1,
    );
    backend.until_running(1).await;
    let name = look_from(&pool, || thread::current().name().map(String::from)).await;
    assert_eq!(name.unwrap(), "hystrix-users-2");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_new_keep_alive_reaches_threads_that_are_asleep() {
    let pool = pool(|it| it.keep_alive(ms(3_600_000)));
    let thread = look_from(&pool, || std::fs::canonicalize("/proc/thread-self")).await;
    let status = thread.unwrap().join("status");
    eventually(|| {
        std::fs::read_to_string(&status)
            .unwrap()
            .contains("(sleeping)")
    })
    .await;
    pool.update(|it| it.keep_alive(ms(0))).unwrap();
    eventually(|| pool.snapshot().threads == 0).await;
    let settings = pool.snapshot().settings();
    let keep_alive = settings
        .iter()
        .find(|it| it.property == "keepAliveTimeMinutes");
    assert_eq!(keep_alive.unwrap().source, "code");
}
