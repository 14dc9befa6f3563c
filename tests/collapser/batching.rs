use futures_util::future::join_all;
use tokio::join;
use tower::ServiceExt;

use tower_hystrix::collapser::CollapserCounts;

use crate::*;

#[tokio::test(start_paused = true)]
async fn batches_leave_at_a_fixed_rate_while_lookups_keep_coming() {
    let f = Fixture::plain();
    let lookups = [0, 5, 13, 19, 27].map(|at| f.get_after(at, at as u32 + 1));
    assert_eq!(join_all(lookups).await, [10, 60, 140, 200, 280]);
    assert_eq!(
        f.timed_batches(),
        [(10, vec![1, 6]), (20, vec![14, 20]), (30, vec![28])]
    );
}

#[tokio::test(start_paused = true)]
async fn after_a_lull_a_batch_gets_its_whole_delay() {
    let f = Fixture::plain();
    join!(f.get_after(0, 1), f.get_after(29, 2), f.get_after(37, 3));
    assert_eq!(f.timed_batches(), [(10, vec![1]), (39, vec![2, 3])]);
}

#[tokio::test(start_paused = true)]
async fn a_full_batch_leaves_at_once() {
    let f = Fixture::new(|c| c.max_requests_in_batch(2));
    assert_eq!(f.values([1, 2, 3]).await, [10, 20, 30]);
    assert_eq!(f.timed_batches(), [(0, vec![1, 2]), (10, vec![3])]);
}

#[tokio::test(start_paused = true)]
async fn a_full_batch_answers_before_a_long_delay_ends() {
    let f = Fixture::new(|c| c.max_requests_in_batch(2).timer_delay(Duration::MAX));
    let began = Instant::now();
    assert_eq!(f.values([1, 2]).await, [10, 20]);
    assert_eq!(began.elapsed(), Fixture::LATENCY);
}

#[tokio::test(start_paused = true)]
async fn with_no_delay_lookups_that_are_polled_together_still_share_a_batch() {
    let f = Fixture::new(|c| c.timer_delay(Duration::ZERO));
    assert_eq!(f.values([1, 2, 3]).await, [10, 20, 30]);
    assert_eq!(f.timed_batches(), [(0, vec![1, 2, 3])]);
}

#[tokio::test(start_paused = true)]
async fn duplicates_are_merged_and_do_not_fill_a_batch() {
    let f = Fixture::new(|c| c.max_requests_in_batch(2).request_cache_enabled(false));
    assert_eq!(f.values([7; 10]).await, [70; 10]);
    assert_eq!(f.timed_batches(), [(10, vec![7])]);
    assert_eq!(f.count(Event::Collapsed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_batch_has_left_is_looked_up_afresh() {
    let f = Fixture::plain();
    join!(f.get_after(0, 1), f.get_after(50, 1));
    assert_eq!(f.batches(), [[1], [1]]);
}

#[tokio::test(start_paused = true)]
async fn keys_keep_their_order_of_arrival() {
    let f = Fixture::plain();
    let keys: Vec<u32> = (0..500).map(|n| 100 + n * 7919 % 1000).collect();
    let values = f.values(keys.clone()).await;
    assert!(keys.iter().map(|key| key * 10).eq(values));
    assert_eq!(f.batches(), [keys]);
}

#[tokio::test(start_paused = true)]
async fn each_shard_is_a_call_of_its_own_and_fails_alone() {
    let f = Fixture::new(|c| c.shard_by(|key| key % 2));
    let results = f.get_all([2, Fixture::POISON, 3, 4]).await;
    let values: Vec<_> = results.into_iter().map(Result::ok).collect();
    assert_eq!(values, [Some(20), None, None, Some(40)]);
    assert_eq!(f.sorted_batches(), [[2, 4], [Fixture::POISON, 3]]);
    assert_eq!((f.count(Event::Success), f.count(Event::Failure)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn it_is_a_service_that_other_layers_can_wrap() {
    let f = Fixture::new(|c| c.max_requests_in_batch(1));
    let service = tower::ServiceBuilder::new()
        .layer(FallbackLayer::value(0))
        .service(f.collapser.clone());
    let (good, bad) = join!(service.clone().oneshot(1), service.oneshot(Fixture::POISON));
    assert_eq!((good.unwrap(), bad.unwrap()), (10, 0));
}

#[tokio::test(start_paused = true)]
async fn a_thousand_concurrent_lookups_make_ten_calls_and_show_in_the_snapshot() {
    let f = Fixture::new(|c| c.global().max_requests_in_batch(100));
    let keys = 100..1100;
    let spawn = |key| tokio::spawn(RequestScope::new().run(f.collapser.get(key)));
    let tasks: Vec<_> = keys.clone().map(spawn).collect();
    for (key, task) in keys.zip(tasks) {
        assert_eq!(task.await.unwrap().unwrap(), key * 10);
    }
    assert_eq!(f.batches().len(), 10);
    assert_eq!(f.count(Event::Collapsed), 1000);

    let snapshot = f.registry.snapshot().collapsers.remove(0);
    assert_eq!(&*snapshot.key, "lookups");
    assert_eq!(snapshot.total.keys_batched, 1000);
    assert_eq!(snapshot.total.batches, 10);
    assert_eq!(snapshot.rolling, snapshot.total);
    assert!(snapshot.batch_size.mean().abs_diff(100) <= 5);
    assert!(snapshot.batch_size.percentile(99.0).abs_diff(100) <= 5);

    sleep(Duration::from_secs(61)).await;
    let later = f.collapser.snapshot();
    assert_eq!(later.rolling, CollapserCounts::default());
    assert_eq!((later.total, later.batch_size.count()), (snapshot.total, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn threads_that_come_and_go_each_get_their_own_value() {
    let registry = Registry::new();
    let command = registry.command_with("backend", |backend| {
        backend
            .timeout_enabled(false)
            .max_concurrent_requests(10_000)
    });
    let collapser = registry
        .collapser("lookups")
        .max_requests_in_batch(5)
        .timer_delay(ms(1))
        .build(&command.unwrap(), |keys: Vec<u32>| async move {
            Ok(keys.into_iter().map(|key| (key, key * 10)).collect())
        })
        .unwrap();
    let tasks = (0..32).map(|task| {
        let collapser = collapser.clone();
        tokio::spawn(async move {
            for key in (0..100).map(|n| (n * task) % 17) {
                futures_util::FutureExt::now_or_never(collapser.get(key + 1));
                assert_eq!(collapser.get(key).await.unwrap(), key * 10);
            }
        })
    });
    for task in join_all(tasks).await {
        task.unwrap();
    }
}
