use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::simulation::*;

const CALLS: u32 = 50_000;
const LEAST_TIME: f64 = CALLS as f64 / 300.0;

fn assert_each_ran_once(backend: &Backend, calls: u32) {
    let mut ids: Vec<_> = backend.arrivals().iter().map(|it| it.1).collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..calls));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_comes_at_once_runs_at_the_dependencys_pace() {
    let api = Dependency(adaptive(|it| it), Backend::usual());
    assert_eq!(answered(&api.at_once(patient(), CALLS).await), 50_000);
    at_most("time", api.1.now() / LEAST_TIME, 1.1);
    assert_each_ran_once(&api.1, CALLS);
    let snapshot = api.0.snapshot();
    assert_eq!(
        (snapshot.total.calls(), snapshot.sharing.waiting),
        (50_000, 0)
    );
    assert!(snapshot.sharing.waited_calls > 49_900);
}

#[tokio::test(start_paused = true)]
async fn so_does_one_of_500_workers() {
    let (api, next) = (
        Dependency(adaptive(|it| it), Backend::usual()),
        Arc::new(AtomicU32::new(0)),
    );
    let workers = (0..500).map(|_| {
        let (api, next) = (api.clone(), next.clone());
        tokio::spawn(async move {
            while let id @ ..CALLS = next.fetch_add(1, Relaxed) {
                api.call(patient(), id).await;
            }
        })
    });
    join_all(workers).await;
    assert_eq!(api.0.snapshot().total[Event::Success], 50_000);
    at_most("time", api.1.now() / LEAST_TIME, 1.1);
    assert_each_ran_once(&api.1, CALLS);
}

#[tokio::test(start_paused = true)]
async fn an_outage_loses_only_the_few_calls_that_were_sent_into_it() {
    for (registry, calls) in [(Registry::adaptive(), CALLS), (Registry::new(), 10_000)] {
        let outage = 20.0..25.0;
        let backend = Backend::usual().behind(move |now, _| match (20.0..25.0).contains(&now) {
            true => Err(Error::failure("down")),
            false => Ok(()),
        });
        let api = Dependency(registry.command("api"), backend);
        let lost = calls as usize - answered(&api.at_once(patient(), calls).await);
        let arrivals = api.1.arrivals();
        assert_eq!(
            lost,
            arrivals.iter().filter(|it| outage.contains(&it.0)).count()
        );
        at_most("calls lost", lost as f64, 100.0);
        let resumed = arrivals.iter().find(|it| it.0 >= outage.end).unwrap().0;
        at_most("pause after it", resumed - outage.end, 5.0);
        assert_each_ran_once(&api.1, calls);
    }
}

#[tokio::test(start_paused = true)]
async fn live_calls_beside_a_batch_keep_their_answers_and_their_speed() {
    let limits: [fn(CommandSettings) -> CommandSettings; 3] = [
        |it| it,
        |it| it.max_concurrent_requests(15),
        |it| it.rate_limit(200, secs(1.0)),
    ];
    for limit in limits {
        let api = Dependency(adaptive(limit), Backend::usual());
        let usual = mean_latency(&api.offer(anyone(), 0, 60.0, 10.0).await);
        let (batch, live) = tokio::join!(
            api.at_once(patient(), 15_000),
            api.offer(anyone(), 1, 60.0, 70.0)
        );
        assert_eq!(answered(&batch), 15_000);
        at_least("live calls answered", served_within(&live, 1.0), 0.99);
        at_most("their latency", mean_latency(&live) / usual, 2.0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_timeout_starts_when_the_call_is_sent() {
    let api = Dependency(
        adaptive(|it| it.max_concurrent_requests(1)),
        Backend::new(9, 100.0),
    );
    let ends = api.at_once(patient(), 3).await;
    let ends: Vec<_> = ends.iter().map(|it| (it.took.round(), it.error)).collect();
    assert_eq!(
        ends,
        [1.0, 2.0, 3.0].map(|took| (took, Some(ErrorKind::Timeout)))
    );
    assert_eq!(api.0.snapshot().total[Event::Timeout], 3);
}

#[tokio::test(start_paused = true)]
async fn its_work_sees_the_whole_timeout() {
    let command = adaptive(|it| it.rate_limit(1, secs(10.0)));
    for _ in 0..2 {
        let call = async {
            command
                .run(async { Ok::<_, Error>(tower_hystrix::time_left()) })
                .await
        };
        assert_eq!(patient().run(call).await.unwrap(), Some(secs(1.0)));
    }
}

#[tokio::test(start_paused = true)]
async fn patience_and_the_callers_deadline_each_end_a_wait() {
    let one_permit: fn(CommandSettings) -> CommandSettings = |it| it.max_concurrent_requests(1);
    for (settings, refusal) in [
        (one_permit, ErrorKind::SemaphoreRejected),
        (|it| it.rate_limit(1, secs(60.0)), ErrorKind::RateLimited),
        (|it| it.force_open(true), ErrorKind::ShortCircuited),
    ] {
        let api = Dependency(
            adaptive(|it| settings(it).timeout(secs(600.0))),
            Backend::new(1, 500.0),
        );
        tokio::spawn(api.call(anyone(), 0));
        sleep(secs(1.0)).await;
        for call in api.at_once(anyone().with_patience(secs(5.0)), 20).await {
            assert_eq!((call.took.round(), call.error), (5.0, Some(refusal)));
        }
        let call = api.call(patient().with_time_left(secs(3.0)), 0).await;
        assert_eq!(
            (call.took.round(), call.error),
            (3.0, Some(ErrorKind::Timeout))
        );
        assert_eq!(api.0.snapshot().sharing.waiting, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_patient_call_may_be_the_probe() {
    let backend = Backend::usual().behind(|now, _| match now < 1.0 {
        true => Err(Error::failure("down")),
        false => Ok(()),
    });
    let api = Dependency(Registry::new().command("api"), backend);
    for id in 0..30 {
        api.call(anyone(), id).await;
    }
    assert_eq!(
        api.call(anyone(), 0).await.error,
        Some(ErrorKind::ShortCircuited)
    );
    assert_eq!(answered(&api.at_once(patient(), 100).await), 100);
    assert!((5.0..7.0).contains(&api.1.now()), "{}", api.1.now());
}

#[tokio::test(start_paused = true)]
async fn callers_who_leave_strand_nobody() {
    let settings = |it: CommandSettings| it.max_concurrent_requests(2).rate_limit(40, secs(1.0));
    let (api, mut random) = (
        Dependency(adaptive(settings), Backend::usual()),
        fastrand::Rng::with_seed(0),
    );
    let leavers: Vec<_> = (0..500)
        .map(|id| {
            tokio::spawn(tokio::time::timeout(
                secs(5.0 * random.f64()),
                api.call(patient(), id),
            ))
        })
        .collect();
    assert_eq!(answered(&api.at_once(patient(), 100).await), 100);
    join_all(leavers).await;
    sleep(secs(1.0)).await;
    api.0.update(|it| it.max_concurrent_requests(100)).unwrap();
    assert_eq!(answered(&api.at_once(anyone(), 50).await), 40);
}

#[tokio::test(start_paused = true)]
#[ignore = "it takes a gigabyte"]
async fn a_million_calls_of_as_many_tenants_can_wait_and_no_more() {
    let command = adaptive(|it| it.rate_limit(1, secs(60.0)));
    let backend = tower::service_fn(|()| std::future::pending::<Result<(), Error>>());
    let mut service = tower::Layer::layer(&command.layer(), backend);
    let mut call = |id: u32| {
        patient()
            .with_tenant(id)
            .enter(|| tower::Service::call(&mut service, ()))
    };
    let _calls: Vec<_> = (0..=1_000_000).map(&mut call).collect();
    assert_eq!(command.snapshot().sharing.waiting, 1_000_000);
    assert_eq!(call(0).await.unwrap_err().kind(), ErrorKind::RateLimited);
}

#[tokio::test(start_paused = true)]
async fn a_collapsers_batch_is_patient_if_its_callers_are() {
    let registry = Registry::adaptive();
    let command = registry
        .command_with("api", |it| it.rate_limit(1, secs(10.0)))
        .unwrap();
    let load = async |ids: Vec<u32>| Ok(ids.into_iter().map(|id| (id, id)).collect());
    let ids = registry
        .collapser("ids")
        .max_requests_in_batch(2)
        .build(&command, load)
        .unwrap();
    let get = async |(id, context): (u32, CallContext)| {
        context.run(async { ids.get(id).await.is_ok() }).await
    };
    let contexts = [
        patient(),
        patient(),
        patient(),
        patient(),
        patient(),
        anyone(),
    ];
    let answers = join_all((0..).zip(contexts).map(get)).await;
    assert_eq!(answers.iter().filter(|&&it| it).count(), 4);
}

#[tokio::test(start_paused = true)]
async fn refusals_further_in_slow_a_batch_down_too() {
    let (command, inner) = (
        adaptive(|it| it.max_concurrent_requests(10)),
        adaptive(|it| it.force_open(true)),
    );
    let call = async |_| {
        let nested = anyone().run(async { inner.run(async { Ok::<_, Error>(()) }).await });
        command.run_borrowed(nested).await
    };
    let _ = tokio::time::timeout(secs(5.0), patient().run(join_all((0..1000).map(call)))).await;
    at_most("calls lost", inner.snapshot().total.calls() as f64, 100.0);
}

#[tokio::test(start_paused = true)]
async fn live_calls_keep_their_speed_beside_a_batch_that_began_from_a_cold_start() {
    let api = Dependency(adaptive(|it| it), Backend::usual());
    let live = async {
        sleep(secs(10.0)).await;
        api.offer(anyone(), 1, 60.0, 40.0).await
    };
    let (batch, live) = tokio::join!(api.at_once(patient(), 11_000), live);
    assert_eq!(answered(&batch), 11_000);
    at_least("live calls answered", served_within(&live, 1.0), 0.99);
    at_most("their latency", mean_latency(&live) / 0.05, 2.0);
}
