//! Each call is counted exactly once.

use std::{
    future::{pending, ready},
    sync::Barrier,
    thread,
};

use futures_util::{FutureExt, future::join_all};
use tokio::sync::oneshot;
use tower::{ServiceBuilder, ServiceExt};
use tower_hystrix::{Event::*, *};

use crate::calls::*;

#[track_caller]
fn assert_counted(command: &Command, expected: &[(Event, u64)]) {
    let snapshot = command.snapshot();
    assert_eq!(happened(&snapshot.total), expected);
    assert_eq!(snapshot.rolling, snapshot.total);
    assert_eq!((snapshot.running, snapshot.permits_in_use), (0, 0));
}

/// One call that ended in `event`, with no fallback.
fn unanswered(event: Event) -> [(Event, u64); 3] {
    [(event, 1), (FallbackMissing, 1), (ExceptionThrown, 1)]
}

#[tokio::test(start_paused = true)]
async fn a_new_command_has_counted_nothing() {
    assert_counted(&command(|it| it), &[]);
}

#[tokio::test(start_paused = true)]
async fn a_success() {
    let users = command(|it| it);
    succeed(&users, 1).await;
    assert_counted(&users, &[(Success, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_failure() {
    let users = command(|it| it);
    fail(&users, 1).await;
    assert_counted(&users, &unanswered(Failure));
}

#[tokio::test(start_paused = true)]
async fn a_timeout() {
    let users = command(|it| it);
    users.run(answer_after(2000)).await.unwrap_err();
    assert_counted(&users, &unanswered(Timeout));
}

#[tokio::test(start_paused = true)]
async fn a_short_circuit() {
    let users = command(|it| it.force_open(true));
    fail(&users, 1).await;
    assert_counted(&users, &unanswered(ShortCircuited));
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_which_no_fallback_sees() {
    let users = command(|it| it);
    let call = users.run(async { Err::<(), _>(Error::bad_request("no such id")) });
    call.fallback(|_| Ok(())).await.unwrap_err();
    assert_counted(&users, &[(BadRequest, 1), (ExceptionThrown, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves() {
    let users = command(|it| it);
    assert!(users.run(answer_after(10)).now_or_never().is_none());
    assert_counted(&users, &[(Cancelled, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_panic() {
    let users = command(|it| it);
    let panics = users.run(async { panic!("a bug") as Result<(), Error> });
    assert!(tokio::spawn(panics).await.unwrap_err().is_panic());
    let total = users.snapshot().total;
    assert_eq!((total[Failure], total.calls()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_was_nearly_spent() {
    let registry = Registry::new();
    let (handler, users) = (registry.command("handler"), registry.command("users"));
    let late = users.run(answer_after(500));
    let handle = async move { answer_after(900).await.and(late.await) };
    handler.run(handle).await.unwrap_err();
    assert_eq!(handler.snapshot().total[Timeout], 1);
    let total = users.snapshot().total;
    assert_eq!((total[DeadlineExceeded], total.calls()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn rejections_by_the_semaphore() {
    let users = command(|it| it.max_concurrent_requests(2));
    join_all((0..5).map(|_| users.run(answer_after(10)).fallback(|_| Ok(())))).await;
    assert_counted(
        &users,
        &[(Success, 2), (SemaphoreRejected, 3), (FallbackSuccess, 3)],
    );
}

#[tokio::test]
async fn rejections_by_the_pool() {
    let registry = Registry::new();
    registry
        .configure_thread_pool("users", |pool| pool.core_size(1))
        .unwrap();
    let users = registry
        .command_with("users", |it| it.timeout_enabled(false))
        .unwrap();
    let (release, released) = oneshot::channel::<()>();
    let mut holder = Box::pin(users.run(released));
    assert!((&mut holder).now_or_never().is_none());
    users
        .run(answer_after(0))
        .fallback(|_| Ok(()))
        .await
        .unwrap();
    release.send(()).unwrap();
    holder.await.unwrap();

    let expected = [(Success, 1), (ThreadPoolRejected, 1), (FallbackSuccess, 1)];
    assert_eq!(happened(&users.snapshot().total), expected);
    let pool = &registry.snapshot().thread_pools[0];
    assert_eq!((pool.total_executed, pool.total_rejected), (1, 1));
    assert_eq!((pool.active, pool.queued, pool.most_threads), (0, 0, 1));
}

#[tokio::test(start_paused = true)]
async fn fallbacks_that_fail_or_are_refused() {
    let users = command(|it| it.fallback_max_concurrent_requests(1));
    join_all((0..2).map(|_| users.run(broken()).fallback_async(|_| pending()))).await;
    let expected = [
        (Failure, 2),
        (FallbackFailure, 1),
        (FallbackRejection, 1),
        (ExceptionThrown, 2),
    ];
    assert_counted(&users, &expected);
}

#[tokio::test(start_paused = true)]
async fn a_cache_hit_adds_no_other_event() {
    let users = command(|it| it);
    let calls = (0..3).map(|_| users.run(broken()).fallback(|_| Ok(())).cache_key(7));
    RequestScope::new().run(join_all(calls)).await;
    assert_counted(
        &users,
        &[(Failure, 1), (ResponseFromCache, 2), (FallbackSuccess, 1)],
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_through_the_single_layers() {
    let users = command(|it| it);
    let service = ServiceBuilder::new()
        .layer(users.fallback_layer(FallbackLayer::value(())))
        .layer(users.timeout_layer())
        .layer(users.circuit_breaker_layer())
        .layer(users.bulkhead_layer())
        .service_fn(answer_after);
    service.clone().oneshot(10).await.unwrap();
    service.oneshot(2000).await.unwrap();
    assert_counted(&users, &[(Success, 1), (Timeout, 1), (FallbackSuccess, 1)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn calls_from_many_threads_while_buckets_turn_over() {
    let users = command(|it| {
        it.rolling_window(ms(1))
            .latency_window(ms(1))
            .timeout_enabled(false)
            .force_closed(true)
    });
    let callers = (0..4).map(|_| {
        let users = users.clone();
        tokio::spawn(async move {
            for _ in 0..20 {
                succeed(&users, 90).await;
                fail(&users, 10).await;
                let snapshot = users.snapshot();
                assert!(snapshot.rolling.calls() <= snapshot.total.calls());
            }
        })
    });
    for caller in join_all(callers).await {
        caller.unwrap();
    }
    let total = users.snapshot().total;
    assert_eq!(
        (total[Success], total[Failure], total.calls()),
        (7200, 800, 8000)
    );
}

#[tokio::test(start_paused = true)]
async fn rejections_are_counted_by_priority() {
    let users = command(|it| it.max_concurrent_requests(1));
    let _holder = tokio::spawn(Priority::Critical.run(users.run(answer_after(900))));
    tokio::task::yield_now().await;
    // All at once, so that those who may wait have given up before the permit is free.
    let times = Priority::ALL.into_iter().zip([3, 2, 1]);
    let priorities = times.flat_map(|(priority, times)| vec![priority; times]);
    join_all(priorities.map(|priority| priority.run(fail(&users, 1)))).await;
    assert_eq!(
        Priority::ALL.map(|it| users.snapshot().rejected(it)),
        [3, 2, 1]
    );
}

#[test]
fn calls_from_many_threads_are_all_counted() {
    const THREADS: u64 = 100;
    let command = command(|it| it.max_concurrent_requests(1000).timeout(ms(600_000)));
    let all_alive = Barrier::new(THREADS as usize);
    let caller = || {
        for _ in 0..2 {
            for _ in 0..100 {
                let call = command.run(ready(Ok::<_, Error>(())));
                call.now_or_never().unwrap().unwrap();
            }
            all_alive.wait();
        }
    };
    // The second set of threads takes over what the first has counted in.
    for _ in 0..2 {
        thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(caller))));
    }
    let total = command.snapshot().total;
    assert_eq!(happened(&total), [(Success, THREADS * 400)]);
}
