//! When a slow call is sent a second time.

use tower_hystrix::{ErrorKind, replicas::ReplicaState::InUse};

use crate::fleet::{Request::*, *};

fn hedged(count: usize) -> Fleet {
    Fleet::with(|it| it.replicas(addresses(0..count)).hedge(true))
}

/// One attempt in a hundred is 25 times slower.
fn with_tail(millis: u64) -> Fate {
    Fate::Answers(about(
        millis * if fastrand::u8(..100) == 0 { 25 } else { 1 },
    ))
}

#[tokio::test(start_paused = true)]
async fn hedges_cut_a_slow_tail_for_few_more_calls() {
    for count in [1, 3] {
        let fleet = hedged(count);
        fleet.let_all(|_| with_tail(20));
        let log = fleet.offer(Read, 400, 40).await;
        let (median, tail) = (log.percentile(50.0), log.percentile(99.9));
        assert!(tail <= 4 * median, "{count}: {tail:?} and {median:?}");
        assert!(log.extra_load() <= 0.05, "{}", log.extra_load());

        // The losers were dropped, and blamed on nobody.
        let replicas = fleet.command.snapshot().replicas;
        let hedges: u64 = replicas.iter().map(|it| it.hedges).sum();
        assert_eq!(hedges as usize, log.attempts.len() - log.answers.len());
        assert!(
            replicas
                .iter()
                .all(|it| (it.state, it.failures, it.running) == (InUse, 0, 0))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_general_slowdown_adds_under_two_percent() {
    let slowdowns: [fn() -> Fate; 3] = [
        || Fate::Answers(about(60)),
        || Fate::Answers(about(300)),
        || Fate::Answers(about(20) + ms(200)),
    ];
    for slowdown in slowdowns {
        let fleet = hedged(3);
        fleet.let_all(|_| with_tail(20));
        fleet.offer(Read, 400, 10).await;
        fleet.let_all(move |_| slowdown());
        let log = fleet.offer(Read, 400, 10).await;
        assert!(log.extra_load() < 0.02, "{}", log.extra_load());
    }
}

#[tokio::test(start_paused = true)]
async fn writes_are_never_hedged_and_reads_only_on_request() {
    for (fleet, request) in [(hedged(3), Write), (Fleet::of(3), Read)] {
        fleet.let_all(|_| with_tail(20));
        fleet.offer(Read, 400, 2).await;
        assert_eq!(fleet.offer(request, 400, 5).await.extra_load(), 0.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedge_goes_elsewhere_and_outlives_a_failure_beside_it() {
    let fleet = hedged(2);
    fleet.let_all(|_| Fate::Answers(ms(20)));
    fleet.offer(Read, 100, 1).await;
    for fate in [Fate::Hangs, Fate::Fails(ms(30))] {
        let is_first = std::sync::atomic::AtomicBool::new(true);
        fleet.let_all(
            move |_| match is_first.swap(false, std::sync::atomic::Ordering::Relaxed) {
                true => fate,
                false => Fate::Answers(ms(20)),
            },
        );
        let answer = fleet.call(Read).await.unwrap();
        assert_eq!(fleet.take_attempts(), [1 - answer, answer]);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_hedged_while_calls_are_shed() {
    let fleet = hedged(3);
    fleet.let_all(|_| with_tail(20));
    assert!(fleet.offer(Read, 400, 3).await.extra_load() > 0.0);
    fleet.command.circuit_breaker().force_open();
    let refusal = fleet.call(Read).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ShortCircuited);
    fleet.command.circuit_breaker().clear_force();
    assert_eq!(fleet.offer(Read, 400, 5).await.extra_load(), 0.0);
    assert!(fleet.offer(Read, 400, 10).await.extra_load() > 0.0);
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_barely_late_do_not_use_up_the_hedges() {
    for (count, quickest) in [(1, 14), (4, 14), (4, 5), (4, 35)] {
        let fleet = hedged(count);
        fleet.let_all(move |_| {
            let times = if fastrand::u8(..100) == 0 { 25 } else { 1 };
            Fate::Answers(ms(fastrand::u64(quickest..2 * quickest) * times))
        });
        fleet.offer(Read, 150, 2).await;
        let log = fleet.offer(Read, 150, 50).await;
        let (median, tail) = (log.percentile(50.0), log.percentile(99.9));
        assert!(tail <= 4 * median, "{count}: {tail:?} and {median:?}");
    }
}
