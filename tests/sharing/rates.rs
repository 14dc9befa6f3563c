use std::future::ready;

use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::RateLimitLayer;

use crate::simulation::*;

fn limited(calls: usize, period: f64) -> Dependency {
    Dependency(
        adaptive(|it| it.rate_limit(calls, secs(period))),
        Backend::new(1000, 0.01),
    )
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_at_once_says_when_to_return_and_blames_nobody() {
    let Dependency(command, _) = limited(3, 10.0);
    let call = || command.run(ready(Ok::<_, Error>(()))).into_future();
    for _ in 0..3 {
        call().await.unwrap();
        sleep(secs(1.0)).await;
    }
    for _ in 0..100 {
        let error = call().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.retry_after()),
            (ErrorKind::RateLimited, Some(secs(7.0)))
        );
        assert!(
            error
                .to_string()
                .contains("3 calls in 10s; raise `rate_limit`"),
            "{error}"
        );
    }
    sleep(secs(6.999)).await;
    call().await.unwrap_err();
    sleep(secs(0.001)).await;
    call().await.unwrap();

    let snapshot = command.snapshot();
    assert_eq!(snapshot.total[Event::RateLimited], 101);
    assert_eq!(snapshot.sharing.refused_by_rate_limit, 101);
    assert_eq!(snapshot.sharing.rate_limit, Some((3, secs(10.0))));
}

#[tokio::test(start_paused = true)]
async fn no_mix_of_callers_exceeds_the_rate_and_each_can_use_it() {
    for (calls, period) in [(1, 0.1), (7, 1.0), (100, 1.0), (600, 10.0)] {
        let rate = calls as f64 / period;
        let mixes = [
            vec![anyone()],
            vec![tenant(1), tenant(2)],
            vec![patient()],
            vec![anyone(), tenant(1), patient()],
        ];
        for mix in mixes {
            let api = limited(calls, period);
            let offers = (0..)
                .zip(mix)
                .map(|(id, it)| api.offer(it, id, 10.0 * rate, 3.0 * period));
            join_all(offers).await;
            assert!(api.1.most_in(period) <= calls, "{calls} in {period}");
            let early = api
                .1
                .arrivals()
                .iter()
                .filter(|it| it.0 < 3.0 * period)
                .count();
            at_least("rate used", early as f64 / (3 * calls) as f64, 0.9);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_patient_batch_takes_little_more_than_the_rate_requires() {
    for (calls, period) in [(50, 1.0), (5000, 1.0), (500, 60.0)] {
        let api = limited(calls, period);
        assert_eq!(
            answered(&api.at_once(patient(), 10 * calls as u32).await),
            10 * calls
        );
        at_most("time", api.1.now() / (10.0 * period), 1.1);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_waited_for_a_permit_are_not_sent_closer_together() {
    let settings = |it: CommandSettings| {
        let it = it.rate_limit(10, secs(1.0)).timeout(secs(60.0));
        it.max_concurrent_requests(1).max_wait(secs(60.0))
    };
    let api = Dependency(adaptive(settings), Backend::new(1, 0.002));
    let stall = api.0.run(async {
        sleep(secs(5.0)).await;
        Ok::<_, Error>(())
    });
    let (stall, _) = tokio::join!(stall.into_future(), api.offer(anyone(), 0, 50.0, 10.0));
    stall.unwrap();
    assert_eq!(api.1.most_in(1.0), 10);
}

#[tokio::test(start_paused = true)]
async fn a_new_rate_reaches_calls_that_wait() {
    let api = limited(1, 600.0);
    let raise = async {
        sleep(secs(2.0)).await;
        assert_eq!(api.0.snapshot().sharing.waiting, 9);
        api.0.update(|it| it.rate_limit(100, secs(1.0))).unwrap();
    };
    let (calls, ()) = tokio::join!(api.at_once(patient(), 10), raise);
    assert_eq!(served_within(&calls, 2.1), 1.0);
    assert!(api.0.update(|it| it.rate_limit(0, secs(1.0))).is_err());
    assert!(api.0.update(|it| it.rate_limit(1, Duration::ZERO)).is_err());
}

#[cfg(feature = "config")]
#[tokio::test(start_paused = true)]
async fn a_file_sets_it_and_lifts_it() {
    use crate::support::configs::load;

    let registry = Registry::adaptive();
    let api = Dependency(registry.command("api"), Backend::new(100, 0.01));
    for (text, answers) in [
        ("hystrix.command.api.rateLimit.calls=4", 4),
        ("# No limit.", 10),
    ] {
        load(&registry, text);
        assert_eq!(answered(&api.at_once(anyone(), 10).await), answers);
    }
}

#[test]
fn threads_and_clones_share_one_limit_exactly() {
    let layer = RateLimitLayer::new(1000, secs(3600.0));
    let threads = [(); 4].map(|()| {
        let mut service = layer
            .clone()
            .layer(service_fn(|()| ready(Ok::<_, Error>(()))));
        let mut is_sent = move || {
            futures_util::FutureExt::now_or_never(service.call(()))
                .unwrap()
                .is_ok()
        };
        std::thread::spawn(move || (0..2000).filter(|_| is_sent()).count())
    });
    assert_eq!(
        threads.map(|it| it.join().unwrap()).iter().sum::<usize>(),
        1000
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn on_real_threads_no_waiter_is_forgotten() {
    let service =
        RateLimitLayer::new(100, secs(0.01)).layer(service_fn(|()| ready(Ok::<_, Error>(()))));
    let began = Instant::now();
    let tasks: Vec<_> = (0..2000)
        .map(|id| {
            tokio::spawn(
                patient()
                    .with_tenant(id % 3)
                    .run(service.clone().oneshot(())),
            )
        })
        .collect();
    assert!(
        join_all(tasks)
            .await
            .into_iter()
            .all(|it| it.unwrap().is_ok())
    );
    assert!(began.elapsed() >= secs(0.19));
}

#[tokio::test(start_paused = true)]
async fn a_key_is_kept_while_its_calls_count_toward_its_rate() {
    let registry = Registry::adaptive();
    let keyed = registry.keyed("client", |id: &u32| *id).max_keys(1);
    let keyed = keyed.settings(|it| it.rate_limit(1, secs(3600.0))).unwrap();
    let mut service = keyed.layer(service_fn(|_| ready(Ok::<_, Error>(()))));
    service.call(1).await.unwrap();
    sleep(secs(600.0)).await;
    service.call(2).await.unwrap();
    sleep(secs(600.0)).await;
    assert_eq!(
        service.call(1).await.unwrap_err().retry_after(),
        Some(secs(2400.0))
    );
}
