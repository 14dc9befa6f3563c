use std::time::Duration;

use ErrorKind::Timeout;

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn expiry_drops_the_inner_future() {
    let (backend, began) = (Backend::default(), Instant::now());
    let service = backend.behind(TimeoutLayer::new(ms(100)));
    let mut hung = start(&service, hangs());
    assert_eq!((&mut hung).await.brief(), Err(Timeout));
    assert_eq!((began.elapsed(), backend.seen().running), (ms(100), 0));
}

#[tokio::test(start_paused = true)]
async fn a_response_at_the_deadline_is_not_lost() {
    let service = Backend::default().behind(TimeoutLayer::new(ms(100)));
    assert_eq!(call(&service, takes(100)).await.brief(), Ok(1));
    assert_eq!(call(&service, takes(101)).await.brief(), Err(Timeout));
}

#[tokio::test(start_paused = true)]
async fn the_time_runs_from_call_and_not_from_the_first_poll() {
    let began = Instant::now();
    let unpolled = Backend::default()
        .behind(TimeoutLayer::new(ms(100)))
        .call(hangs());
    advance(ms(70)).await;
    assert_eq!(
        (unpolled.await.brief(), began.elapsed()),
        (Err(Timeout), ms(100))
    );
}

#[tokio::test(start_paused = true)]
async fn each_request_can_choose_its_time() {
    let choose = |request: &Request| request.key.map_or(Duration::MAX, |key| ms(key.into()));
    let backend = Backend::default();
    let service = backend.behind(TimeoutLayer::per_request(choose));
    assert_eq!(
        call(&service, takes(50).keyed(49)).await.brief(),
        Err(Timeout)
    );
    assert_eq!(call(&service, takes(50).keyed(51)).await.brief(), Ok(2));
    assert_eq!(call(&service, takes(86_400_000)).await.brief(), Ok(3));
    assert_eq!(at_once(&service, succeeds().keyed(0)), Err(Timeout));
    assert_eq!(backend.seen().calls, 3);
}

#[tokio::test(start_paused = true)]
async fn a_very_long_timeout_does_not_overflow() {
    for years in [1, 291, 293, 1_000_000] {
        let timeout = TimeoutLayer::new(Duration::from_secs(years * 365 * 86_400));
        let service = Backend::default().behind(timeout);
        assert_eq!(call(&service, takes(60_000)).await.brief(), Ok(1));
    }
}

#[tokio::test(start_paused = true)]
async fn it_covers_the_wait_for_a_permit() {
    let (semaphore, backend) = (
        SemaphoreBulkheadLayer::new(1).max_wait(ms(5000)),
        Backend::default(),
    );
    let _holder = start(&backend.behind(&semaphore), hangs());
    let (service, began) = (
        backend.behind((TimeoutLayer::new(ms(100)), &semaphore)),
        Instant::now(),
    );
    assert_eq!(call(&service, succeeds()).await.brief(), Err(Timeout));
    assert_eq!((began.elapsed(), backend.seen().calls), (ms(100), 1));
}

#[tokio::test]
async fn a_call_that_uses_up_the_tasks_budget_still_times_out() {
    let service = Backend::default().behind(TimeoutLayer::new(ms(5)));
    let busy = Request::new(async || {
        loop {
            tokio::task::consume_budget().await;
        }
    });
    assert_eq!(call(&service, busy).await.brief(), Err(Timeout));
}

#[tokio::test(start_paused = true)]
async fn a_breaker_on_either_side_counts_expiry_but_not_a_caller_who_left_early() {
    let _clock = hold_clock();
    for isolation in [Isolation::Semaphore, Isolation::Thread] {
        for order in orders(&[Part::Breaker, Part::Timeout, Part::Bulkhead]) {
            let (command, backend) = (command(|it| it.isolation(isolation)), Backend::default());
            let service = single_layers(&command, &order, &backend);
            let (left, expires) = (start(&service, hangs()), start(&service, hangs()));
            backend.until_running(2).await;
            advance(ms(400)).await;
            drop(left);
            backend.until_running(1).await;
            // A breaker on the pool reads the clock only after the backend's future is dropped.
            eventually(|| command.snapshot().running == 1).await;
            advance(ms(600)).await;
            assert_eq!(expires.await.brief(), Err(Timeout));
            backend.until_running(0).await;
            eventually(|| health(command.circuit_breaker()).0 > 0).await;
            assert_eq!(
                health(command.circuit_breaker()),
                (1, 1),
                "{isolation} {order:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_on_a_pool_counts_blocking_work_that_outlived_its_timeout() {
    let _clock = hold_clock();
    let (breaker, pool, backend) = (breaker(|it| it), pool(|it| it), Backend::default());
    let service = backend.behind((
        TimeoutLayer::new(ms(100)),
        ThreadPoolBulkheadLayer::new(pool.clone()),
        CircuitBreakerLayer::new(breaker.clone()),
    ));
    let (request, release) = blocking();
    let stuck = start(&service, request);
    backend.until_running(1).await;
    advance(ms(100)).await;
    assert_eq!(stuck.await.brief(), Err(Timeout));
    drop(release);
    eventually(|| pool.snapshot().active == 0).await;
    assert_eq!(health(&breaker), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_breaker_behind_a_buffer_counts_expiry() {
    let breaker = breaker(|it| it);
    let service = ServiceBuilder::new()
        .layer(TimeoutLayer::new(ms(100)))
        .buffer(1)
        .layer(CircuitBreakerLayer::new(breaker.clone()))
        .service(Backend::default());
    assert_eq!(service.oneshot(hangs()).await.brief(), Err(Timeout));
    assert_eq!(health(&breaker), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn an_outer_expiry_counts_only_after_half_the_timeout() {
    for (delay, counts) in [(0, (1, 1)), (500, (1, 1)), (501, (0, 0))] {
        let breaker = breaker(|it| it);
        let dependency = Backend::default().behind(CircuitBreakerLayer::new(breaker.clone()));
        let handler = TimeoutLayer::new(ms(1000)).layer(late(delay, dependency));
        assert_eq!(handler.oneshot(hangs()).await.brief(), Err(Timeout));
        assert_eq!(health(&breaker), counts, "after {delay} ms");
    }
}
