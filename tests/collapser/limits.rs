use tokio::join;

use crate::*;

#[tokio::test(start_paused = true)]
async fn past_the_limit_a_new_key_is_refused_at_once_by_name() {
    let f = Fixture::new(|c| c.max_pending_keys(2));
    let mut results = f.get_all([1, 2, 2, 3]).await;
    let refusal = results.pop().unwrap().unwrap_err();
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(refusal.kind(), ErrorKind::SemaphoreRejected);
    assert_eq!(f.collapser.snapshot().total.rejected, 1);
    assert_eq!(
        refusal.to_string(),
        "`lookups` was rejected: 2 keys are pending, which is the limit; raise \
         `max_pending_keys` (maxPendingKeys) to allow more"
    );
    assert_eq!(f.values([3, 4]).await, [30, 40]);
}

#[tokio::test(start_paused = true)]
async fn the_limit_counts_running_batches_and_every_scope() {
    let f = Fixture::new(|c| c.max_pending_keys(2));
    let late = async {
        sleep(ms(50)).await;
        (f.pending(), f.collapser.get(3).await.is_err())
    };
    let (_, late) = join!(RequestScope::new().run(f.values([1, 2])), late);
    assert_eq!((late, f.pending()), ((2, true), 0));
}

#[tokio::test(start_paused = true)]
async fn a_bad_setting_is_an_error_that_changes_nothing() {
    let f = Fixture::new(|c| c.max_requests_in_batch(5));
    let before = f.registry.snapshot().collapsers;
    for key in ["lookups", "another"] {
        let builder = f.registry.collapser::<u32>(key).max_requests_in_batch(0);
        let built = builder.build(&f.command, |_| async { Ok(BatchResults::<_, ()>::new()) });
        let message = built.unwrap_err().to_string();
        assert!(message.contains("maxRequestsInBatch"), "{message}");
    }
    assert_eq!(f.registry.snapshot().collapsers, before);
}

#[cfg(feature = "config")]
#[tokio::test(start_paused = true)]
async fn it_follows_the_configuration_live_in_hystrixs_ranking() {
    let f = Fixture::new(|c| c.timer_delay(ms(20)));
    let delay_under = async |pairs: &[(&str, &str)]| {
        let pairs = pairs
            .iter()
            .map(|(name, value)| (format!("hystrix.collapser.{name}"), value.to_string()));
        f.registry.load(&Config::new().pairs(pairs)).unwrap();
        let began = Instant::now();
        f.values([1, 2]).await;
        began.elapsed() - Fixture::LATENCY
    };
    assert_eq!(
        delay_under(&[("default.timerDelayInMilliseconds", "5")]).await,
        ms(20)
    );
    assert_eq!(
        delay_under(&[("lookups.timerDelayInMilliseconds", "30")]).await,
        ms(30)
    );
    assert_eq!(
        delay_under(&[("default.maxRequestsInBatch", "2")]).await,
        ms(0)
    );
    assert_eq!(delay_under(&[]).await, ms(20));
    assert_eq!(f.collapser.snapshot().total.batches, 4);
}
