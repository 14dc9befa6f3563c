//! When a failed call goes to another replica.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use futures_util::future::{Ready, ready};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::{Error, ErrorKind, Event, FallbackLayer, Registry};

use crate::fleet::{Request::*, *};

#[tokio::test(start_paused = true)]
async fn a_read_is_tried_on_other_replicas_and_a_write_on_none() {
    let fleet = Fleet::of(5);
    fleet.let_all(|_| Fate::Fails(ms(5)));
    let error = fleet.call(Read).await.unwrap_err();
    let mut attempts = fleet.take_attempts();
    let cause = error.find_source::<io::Error>().unwrap().to_string();
    assert_eq!(cause, format!("r{} failed", attempts[2]));
    assert_eq!(error.command(), Some("stock"));
    attempts.sort();
    attempts.dedup();
    assert_eq!(attempts.len(), 3);
    let total = fleet.command.snapshot().total;
    assert_eq!((total[Event::Failure], total[Event::Retry]), (1, 2));

    // A service of the user's may have acted before a connection of its own was refused.
    for fate in [Fate::Fails(ms(5)), Fate::RefusesConnection] {
        fleet.let_all(move |_| fate);
        fleet.call(Write).await.unwrap_err();
        assert_eq!(fleet.take_attempts().len(), 1);
    }

    fleet.command.update(|it| it.replica_retries(0)).unwrap();
    fleet.let_all(|_| Fate::Fails(ms(5)));
    fleet.call(Read).await.unwrap_err();
    assert_eq!(fleet.take_attempts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_rolling_restart_loses_no_read() {
    for rate in [2, 300] {
        let fleet = Fleet::of(3);
        for (down, fate) in (0..6).zip([Fate::RefusesConnection, Fate::Fails(ms(3))].repeat(3)) {
            fleet.let_all(move |number| match number == down % 3 {
                true => fate,
                false => Fate::Answers(about(20)),
            });
            assert_eq!(fleet.offer(Read, rate, 4).await.lost(), 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn retries_keep_to_their_budget() {
    let fleet = Fleet::of(5);
    fleet.let_all(|_| match fastrand::bool() {
        true => Fate::Fails(ms(2)),
        false => Fate::Answers(about(20)),
    });
    let log = fleet.offer(Read, 250, 30).await;
    assert!(
        (0.18..0.23).contains(&log.extra_load()),
        "{}",
        log.extra_load()
    );
    assert!(fleet.command.snapshot().total[Event::RetryDenied] > 0);
}

#[tokio::test(start_paused = true)]
async fn no_caller_outwaits_the_timeout_when_all_are_down() {
    for fate in [Fate::Hangs, Fate::Fails(ms(400)), Fate::RefusesConnection] {
        let fleet = Fleet::of(3);
        fleet.let_all(move |_| fate);
        let log = fleet.offer(Read, 100, 10).await;
        assert_eq!(log.lost(), 1000);
        assert!(log.times[999] <= ms(1001), "{:?}", log.times[999]);

        fleet.let_all(|_| Fate::Answers(about(20)));
        fleet.offer(Read, 100, 10).await;
        assert_eq!(fleet.offer(Read, 100, 2).await.lost(), 0);
    }
}

/// It is ready only if it holds `true`.
#[derive(Clone)]
struct Link(bool);

impl Service<()> for Link {
    type Response = ();
    type Error = &'static str;
    type Future = Ready<Result<(), &'static str>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(self.0.then_some(()).ok_or("not connected"))
    }

    fn call(&mut self, (): ()) -> Self::Future {
        assert!(self.0);
        ready(Ok(()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_not_sent_goes_elsewhere() {
    let settings = |it: tower_hystrix::CommandSettings| it.replicas(addresses(0..3));
    let command = Registry::new().command_with("stock", settings).unwrap();
    let service = command
        .layer()
        .layer(command.balance(|address| match number_of(address) {
            0 => Err("no client can be made".into()),
            number => Ok(Link(number == 2)),
        }));
    for _ in 0..50 {
        service.clone().oneshot(()).await.unwrap();
    }
    let replicas = command.snapshot().replicas;
    assert!(replicas[0].failures > 0 && replicas[1].failures > 0);
    assert_eq!((replicas[2].attempts, replicas[2].failures), (50, 0));
}

#[tokio::test(start_paused = true)]
async fn errors_that_another_replica_would_repeat_are_not_retried() {
    let errors = [
        Error::bad_request("no such item"),
        Error::throttled("slow down").with_retry_after(ms(100)),
    ];
    for (error, kind) in errors
        .into_iter()
        .zip([ErrorKind::BadRequest, ErrorKind::Failure])
    {
        let (fleet, calls) = (Fleet::of(3), Arc::new(AtomicUsize::new(0)));
        let counted = calls.clone();
        let service = service_fn(move |()| {
            counted.fetch_add(1, Relaxed);
            ready(Err::<(), _>(error.clone()))
        });
        let replicas = fleet.command.balance(move |_| Ok(service.clone()));
        let service = fleet
            .command
            .layer()
            .layer(replicas.idempotent_if(|()| true));
        assert_eq!(service.oneshot(()).await.unwrap_err().kind(), kind);
        assert_eq!(calls.load(Relaxed), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn one_fallback_answers_for_all_attempts() {
    let fleet = Fleet::of(3);
    let down = service_fn(|()| ready(Err::<&str, _>("down")));
    let replicas = fleet.command.balance(move |_| Ok(down));
    let layer = fleet.command.layer().fallback(FallbackLayer::value("none"));
    let service = layer.layer(replicas.idempotent_if(|()| true));
    assert_eq!(service.oneshot(()).await.unwrap(), "none");
    let snapshot = fleet.command.snapshot();
    assert_eq!(snapshot.total[Event::FallbackSuccess], 1);
    assert!(snapshot.replicas.iter().all(|it| it.failures == 1));
}

#[tokio::test(start_paused = true)]
async fn a_throttled_read_goes_elsewhere_unless_all_replicas_throttle() {
    let fleet = Fleet::of(3);
    fleet.let_first(|| Fate::Throttles);
    assert_eq!(fleet.offer(Read, 200, 10).await.lost(), 0);

    fleet.let_all(|_| Fate::Throttles);
    let log = fleet.offer(Read, 200, 5).await;
    assert!(log.attempts.len() <= log.answers.len() + 5);
}

#[tokio::test(start_paused = true)]
async fn retries_and_hedges_keep_to_a_stated_rate() {
    let fleet = Fleet::with(|it| {
        it.replicas(addresses(0..3))
            .hedge(true)
            .rate_limit(100, ms(1000))
    });
    let times = Arc::new(std::sync::Mutex::new(Vec::new()));
    let noted = times.clone();
    fleet.let_all(move |_| {
        noted.lock().unwrap().push(tokio::time::Instant::now());
        match fastrand::u8(..100) {
            0..20 => Fate::Fails(ms(5)),
            20 => Fate::Answers(ms(500)),
            _ => Fate::Answers(about(20)),
        }
    });
    for rate in [90, 200] {
        fleet.offer(Read, rate, 10).await;
    }
    assert!(fleet.command.snapshot().total[Event::Retry] > 0);
    let times = times.lock().unwrap();
    assert!(times.windows(101).all(|it| it[100] - it[0] >= ms(1000)));
}
