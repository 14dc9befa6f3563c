//! Which replica a call goes to.

use tower_hystrix::replicas::ReplicaState::{Down, Failing, InUse, Slow};

use crate::fleet::{Request::*, *};

#[tokio::test(start_paused = true)]
async fn healthy_replicas_take_turns() {
    let fleet = Fleet::of(3);
    fleet.let_all(|_| Fate::Answers(ms(20)));
    let mut answers = Vec::new();
    for _ in 0..30 {
        answers.push(fleet.call(Write).await.unwrap());
    }
    assert!(
        answers
            .windows(4)
            .all(|it| it[0] == it[3] && it[0] != it[1])
    );

    fleet.let_all(|_| Fate::Answers(about(20)));
    let log = fleet.offer(Read, 300, 11).await;
    assert_eq!((log.lost(), log.extra_load()), (0, 0.0));
    for replica in fleet.command.snapshot().replicas {
        assert_eq!((replica.state, replica.running), (InUse, 0));
        assert!((0.3..0.37).contains(&replica.share), "{replica:?}");
        assert!((ms(10)..ms(30)).contains(&replica.latency.unwrap()));
    }
}

type Sickness = fn() -> Fate;

/// These are writes, so that no retry hides a bad pick.
#[tokio::test(start_paused = true)]
async fn a_sick_replica_is_left_out_and_comes_back() {
    let half = || match fastrand::bool() {
        true => Fate::Fails(ms(1)),
        false => Fate::Answers(about(20)),
    };
    let sicknesses: [(Sickness, &[_]); 4] = [
        (|| Fate::Answers(about(200)), &[Slow]),
        (|| Fate::Fails(ms(1)), &[Failing, Down]),
        (half, &[Failing, InUse]),
        (|| Fate::Hangs, &[Slow, Failing, Down]),
    ];
    for (index, (sickness, states)) in sicknesses.into_iter().enumerate() {
        let fleet = Fleet::of(3);
        fleet.offer(Write, 200, 3).await;
        fleet.let_first(sickness);
        let log = fleet.offer(Write, 200, 20).await;
        assert!(log.share_of(0) < 0.05, "{index}: {}", log.share_of(0));
        assert!(states.contains(&fleet.states()[0]), "{:?}", fleet.states());
        assert_eq!(fleet.states()[1..], [InUse; 2]);

        fleet.let_first(|| Fate::Answers(about(20)));
        fleet.offer(Write, 200, 15).await;
        let log = fleet.offer(Write, 200, 3).await;
        assert!(log.share_of(0) > 0.28, "{index}: {}", log.share_of(0));
        assert_eq!(fleet.states(), [InUse; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_fails_at_once_attracts_no_calls_from_busy_ones() {
    let fleet = Fleet::of(3);
    fleet.let_all(|_| Fate::Answers(about(200)));
    fleet.offer(Write, 500, 3).await;
    fleet.let_all(|number| match number == 0 && fastrand::u8(..10) > 0 {
        true => Fate::Fails(ms(1)),
        false => Fate::Answers(about(200)),
    });
    let log = fleet.offer(Write, 500, 10).await;
    assert!(log.lost() < log.answers.len() / 30, "{}", log.lost());
}

#[tokio::test(start_paused = true)]
async fn one_good_replica_of_three_gets_nearly_all_calls() {
    let fleet = Fleet::of(3);
    fleet.let_all(|number| Fate::Answers(about(if number == 0 { 20 } else { 400 })));
    let log = fleet.offer(Write, 100, 20).await;
    assert!(log.share_of(0) > 0.95, "{}", log.share_of(0));
}

#[tokio::test(start_paused = true)]
async fn if_all_are_bad_all_are_used() {
    let fleet = Fleet::of(4);
    fleet.let_all(|_| match fastrand::u8(..10) < 4 {
        true => Fate::Fails(ms(2)),
        false => Fate::Answers(about(200)),
    });
    let log = fleet.offer(Write, 200, 20).await;
    assert_eq!(log.extra_load(), 0.0, "no call was refused");
    assert!((0..4).all(|number| log.share_of(number) > 0.18));
}

#[tokio::test(start_paused = true)]
async fn a_returning_replica_is_eased_in() {
    let fleet = Fleet::of(3);
    fleet.let_first(|| Fate::RefusesConnection);
    fleet.offer(Read, 300, 10).await;
    fleet.let_first(|| Fate::Answers(about(20)));
    let mut shares = Vec::new();
    for _ in 0..10 {
        shares.push(fleet.offer(Read, 300, 1).await.share_of(0));
    }
    assert!(shares[0] < 0.05 && shares[9] > 0.28, "{shares:?}");
}

#[tokio::test(start_paused = true)]
async fn half_of_a_thousand_replicas_may_be_down() {
    let fleet = Fleet::of(1000);
    fleet.let_all(|number| match number < 500 {
        true => Fate::RefusesConnection,
        false => Fate::Answers(about(20)),
    });
    fleet.offer(Read, 2000, 6).await;
    let log = fleet.offer(Read, 2000, 2).await;
    assert!(log.lost() <= 4, "{}", log.lost());
    assert!(log.extra_load() < 0.4, "{}", log.extra_load());
}
