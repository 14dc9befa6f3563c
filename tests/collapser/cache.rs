use tokio::join;

use crate::*;

#[tokio::test(start_paused = true)]
async fn nothing_is_remembered_unless_asked_for() {
    let f = Fixture::plain();
    let twice = async { (f.values([1]).await, f.values([1]).await) };
    RequestScope::new().run(twice).await;
    assert_eq!(f.batches(), [[1], [1]]);
}

#[tokio::test(start_paused = true)]
async fn a_scope_remembers_its_own_values_until_they_are_invalidated() {
    let f = Fixture::new(|c| c.global().cached());
    let request = async {
        assert_eq!(f.values([1, 2]).await, [10, 20]);
        assert_eq!(f.values([1, 3]).await, [10, 30]);
        f.collapser.invalidate(&1);
        assert_eq!(f.values([1, 2]).await, [10, 20]);
    };
    RequestScope::new().run(request).await;
    RequestScope::new().run(f.values([2])).await;
    assert_eq!(f.batches(), [vec![1, 2], vec![3], vec![1], vec![2]]);
    assert_eq!(f.collapser.snapshot().total.cache_hits, 2);
}

#[tokio::test(start_paused = true)]
async fn a_cached_lookup_shares_a_batch_that_has_left() {
    let f = Fixture::new(|c| c.cached());
    let both = async { join!(f.get_after(0, 1), f.get_after(50, 1)) };
    assert_eq!(RequestScope::new().run(both).await, (10, 10));
    assert_eq!(f.batches(), [[1]]);
}

#[tokio::test(start_paused = true)]
async fn an_error_is_shared_but_not_kept() {
    let f = Fixture::new(|c| c.cached());
    let request = async {
        let results = f.get_all([Fixture::POISON; 2]).await;
        assert!(results.iter().all(Result::is_err));
        assert_eq!((f.count(Event::Failure), f.count(Event::Collapsed)), (1, 1));
        f.collapser.get(Fixture::POISON).await.unwrap_err();
    };
    RequestScope::new().run(request).await;
    assert_eq!(f.batches().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_setting_turns_the_cache_off() {
    let f = Fixture::new(|c| c.cached().request_cache_enabled(false));
    let twice = async { (f.values([1]).await, f.values([1]).await) };
    RequestScope::new().run(twice).await;
    assert_eq!(f.batches(), [[1], [1]]);
    assert_eq!(f.collapser.snapshot().total.cache_hits, 0);
}
