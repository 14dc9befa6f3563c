use futures_util::poll;
use tokio::{runtime::Handle, time::timeout};
use tower::{Layer, ServiceExt};

use crate::*;

fn tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_callers_all_left_is_not_sent() {
    let f = Fixture::plain();
    let [mut first, mut duplicate, mut stays] = [1, 2, 2].map(|key| f.collapser.get(key));
    for lookup in [&mut first, &mut duplicate, &mut stays] {
        assert!(poll!(lookup).is_pending());
    }
    drop((first, duplicate));
    assert_eq!(f.pending(), 1);
    assert_eq!(stays.await.unwrap(), 20);
    assert_eq!(f.timed_batches(), [(10, vec![2])]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_callers_all_left_never_runs() {
    let f = Fixture::plain();
    timeout(ms(5), f.get_all([1, 2])).await.unwrap_err();
    assert_eq!((f.pending(), tasks()), (0, 0));
    sleep(ms(1000)).await;
    assert_eq!(f.command.snapshot().total.calls(), 0);
    assert_eq!(f.values([3]).await, [30]);
    assert_eq!(f.batches(), [[3]]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_is_no_longer_polled_holds_nobody_up() {
    let f = Fixture::plain();
    let mut forgotten = f.collapser.get(1);
    assert!(poll!(&mut forgotten).is_pending());
    assert_eq!(f.values([2]).await, [20]);
    assert_eq!(forgotten.await.unwrap(), 10);
    assert_eq!(f.timed_batches(), [(10, vec![1, 2])]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_outlasts_the_caller_who_sent_it() {
    let f = Fixture::new(|c| c.max_requests_in_batch(2));
    let mut stays = f.collapser.get(1);
    assert!(poll!(&mut stays).is_pending());
    timeout(ms(50), f.collapser.get(2)).await.unwrap_err();
    assert_eq!(stays.await.unwrap(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_running_batch_is_dropped_with_its_last_caller() {
    let f = Fixture::plain();
    timeout(ms(50), f.get_all([1, 2])).await.unwrap_err();
    sleep(ms(1)).await;
    assert_eq!((f.pending(), tasks()), (0, 0));
    assert_eq!(f.command.snapshot().permits_in_use, 0);
    assert_eq!((f.count(Event::Cancelled), f.count(Event::Timeout)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_outlasts_every_callers_timeout_still_opens_its_circuit() {
    let f = Fixture::new(|c| c.global());
    f.command.update(|it| it.timeout(ms(120))).unwrap();
    let lookup = TimeoutLayer::new(ms(80)).layer(f.collapser.clone());
    for key in 100..120 {
        lookup.clone().oneshot(key).await.unwrap_err();
    }
    sleep(ms(1)).await;
    assert_eq!(f.count(Event::Timeout), 20);
    assert_eq!(f.command.circuit_breaker().state(), CircuitState::Open);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_spent_waiting_for_the_batch_does_not_blame_the_backend() {
    let f = Fixture::plain();
    let lookup = TimeoutLayer::new(ms(12)).layer(f.collapser.clone());
    lookup.oneshot(1).await.unwrap_err();
    sleep(ms(1)).await;
    assert_eq!(f.count(Event::Timeout), 0);
    assert_eq!(f.count(Event::Cancelled), 1);
}
