use ErrorKind::SemaphoreRejected;
use futures_util::future::join_all;

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn admission_is_exact_and_happens_in_call() {
    for limit in [1, 10] {
        let layer = SemaphoreBulkheadLayer::new(limit);
        let mut service = Backend::default().behind(&layer);
        let mut unpolled: Vec<_> = (0..limit).map(|_| service.call(hangs())).collect();
        assert_eq!(at_once(&service, succeeds()), Err(SemaphoreRejected));
        assert_eq!(layer.in_use(), limit);
        unpolled.pop();
        assert!(at_once(&service, succeeds()).is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_are_admitted_in_order_until_their_wait_is_over() {
    let (layer, backend) = (
        SemaphoreBulkheadLayer::new(1).max_wait(ms(250)),
        Backend::default(),
    );
    let service = backend.behind(&layer);
    let tasks = (0..4).map(|_| tokio::spawn(start(&service, takes(100))));
    let replies: Vec<_> = join_all(tasks)
        .await
        .into_iter()
        .map(|it| it.unwrap().brief())
        .collect();
    assert_eq!(replies, [Ok(1), Ok(2), Ok(3), Err(SemaphoreRejected)]);
    assert_eq!((backend.seen().peak, layer.in_use()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_leaves_passes_on_the_permit_it_was_given() {
    let layer = SemaphoreBulkheadLayer::new(1).max_wait(ms(250));
    let service = Backend::default().behind(&layer);
    let [holder, given, waiting, last] =
        [hangs(), hangs(), hangs(), succeeds()].map(|it| start(&service, it));
    drop((waiting, holder, given));
    assert_eq!((last.await.brief(), layer.in_use()), (Ok(2), 0));
}

#[tokio::test(start_paused = true)]
async fn at_most_ten_thousand_wait() {
    let mut service = Backend::default().behind(SemaphoreBulkheadLayer::new(1).max_wait(ms(250)));
    let mut calls: Vec<_> = (0..=10_000).map(|_| service.call(succeeds())).collect();
    assert_eq!(at_once(&service, succeeds()), Err(SemaphoreRejected));
    let last = calls.pop().unwrap();
    drop(calls);
    assert_eq!(last.await.brief(), Ok(2));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn contending_threads_never_exceed_the_limit() {
    let (layer, backend) = (
        SemaphoreBulkheadLayer::new(3).max_wait(ms(600_000)),
        Backend::default(),
    );
    let yields = || {
        Request::new(async || {
            tokio::task::yield_now().await;
            Ending::Success
        })
    };
    let tasks = (0..16).map(|_| {
        let service = backend.behind(&layer);
        tokio::spawn(async move { repeat(200, &service, yields).await })
    });
    join_all(tasks).await;
    assert!(backend.seen().peak <= 3);
    assert_eq!((backend.seen().calls, layer.in_use()), (3200, 0));
}

/// axum calls `layer` anew for each request to a handler that has yet to be given its state.
#[cfg(feature = "axum")]
#[tokio::test(start_paused = true)]
async fn axum_routes_share_one_limit_and_one_breaker() {
    let breaker = breaker(|it| it);
    let stack = (
        CircuitBreakerLayer::new(breaker.clone()),
        SemaphoreBulkheadLayer::new(3),
    );
    let route = axum::routing::get(|| sleep(ms(100))).layer(HttpServerLayer::new(stack));
    let router = axum::Router::new().route("/", route);
    let get = |_| {
        router
            .clone()
            .oneshot(http::Request::new(axum::body::Body::empty()))
    };
    let responses = join_all((0..50).map(get))
        .await
        .into_iter()
        .map(Result::unwrap);
    assert_eq!(responses.filter(|it| it.status().is_success()).count(), 3);
    assert_eq!(health(&breaker), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_clone_that_waits_shares_the_permits_but_not_the_wait() {
    let (backend, layer) = (Backend::default(), SemaphoreBulkheadLayer::new(1));
    let (waits, refuses) = (
        backend.behind(layer.clone().max_wait(ms(500))),
        backend.behind(layer),
    );
    let running = start(&waits, takes(100));
    assert_eq!(
        at_once(&refuses, succeeds()),
        Err(ErrorKind::SemaphoreRejected)
    );
    let (_, second) = tokio::join!(running, call(&waits, succeeds()));
    assert_eq!(second.brief(), Ok(2));
}

#[test]
fn a_rejection_needs_no_timer() {
    let layer = SemaphoreBulkheadLayer::new(2);
    let service = Backend::default().behind(layer.clone());
    let _running = [(); 2].map(|()| start(&service, hangs()));
    assert_eq!(
        at_once(&service, succeeds()),
        Err(ErrorKind::SemaphoreRejected)
    );
    assert_eq!((layer.in_use(), layer.limit()), (2, 2));
}
