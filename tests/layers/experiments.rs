//! Faults that settings inject into a command's calls.

use std::time::Duration;

use ErrorKind::{Failure, SemaphoreRejected, ShortCircuited, Timeout};

use crate::backend::*;

const FIVE_MINUTES: Duration = ms(300_000);

fn guarded(command: &Command) -> (Svc, Backend) {
    let backend = Backend::default();
    (backend.behind(command.layer()), backend)
}

#[tokio::test(start_paused = true)]
async fn one_line_takes_the_database_down_and_the_real_breaker_and_fallback_respond() {
    let db = command(|it| it);
    db.update(|it| it.inject_errors(100)).unwrap();
    let (service, backend) = guarded(&db);
    let error = call(&service, succeeds()).await.unwrap_err();
    assert_eq!(
        format!("{error:#}"),
        "`users` failed: an experiment injected this error"
    );
    for _ in 1..20 {
        let query = db.run_borrowed(async { Ok::<_, Down>(1) });
        assert_eq!(query.fallback(|_| Ok(SPARE)).await.brief(), Ok(SPARE));
    }
    assert_eq!(at_once(&service, succeeds()), Err(ShortCircuited));
    assert_eq!(backend.seen().calls, 0);

    db.update(|it| it.inject_errors(0)).unwrap();
    sleep(ms(5001)).await;
    assert_eq!(at_once(&service, succeeds()), Ok(1));
}

#[tokio::test(start_paused = true)]
async fn a_hang_holds_its_permit_until_it_times_out() {
    let db = command(|it| it.inject_hangs(100).max_concurrent_requests(1));
    let (service, backend) = guarded(&db);
    let hung = start(&service, succeeds());
    assert_eq!(db.snapshot().running, 1);
    assert_eq!(at_once(&service, succeeds()), Err(SemaphoreRejected));
    assert_eq!(hung.await.brief(), Err(Timeout));
    assert_eq!(db.snapshot().total[Event::Timeout], 1);
    assert_eq!((backend.seen().calls, db.snapshot().running), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_hung_call_goes_on_when_the_experiment_expires_or_is_stopped() {
    let db = command(|it| it.inject_hangs(100).timeout_enabled(false));
    let ((service, _), began) = (guarded(&db), Instant::now());
    assert_eq!(call(&service, succeeds()).await.brief(), Ok(1));
    assert_eq!(began.elapsed(), FIVE_MINUTES);

    db.update(|it| it.experiment_duration(ms(900_000))).unwrap();
    let hung = start(&service, succeeds());
    sleep(ms(100)).await;
    db.update(|it| it.inject_hangs(0)).unwrap();
    assert_eq!(hung.await.brief(), Ok(2));
    assert_eq!(began.elapsed(), FIVE_MINUTES + ms(100));
}

#[tokio::test(start_paused = true)]
async fn each_fault_takes_its_share() {
    let db = command(|it| {
        let it = it.inject_errors(20).inject_hangs(10).force_closed(true);
        let it = it.inject_latency(ms(100)).inject_latency_percentage(50);
        it.experiment_duration(FIVE_MINUTES * 100)
    });
    let ((service, _), mut seen) = (guarded(&db), [0_i32; 4]);
    fastrand::seed(1);
    for _ in 0..4000 {
        let began = Instant::now();
        seen[match call(&service, succeeds()).await.brief() {
            Err(Failure) => 0,
            Err(_) => 1,
            Ok(_) if began.elapsed() == ms(100) => 2,
            Ok(_) => 3,
        }] += 1;
    }
    let mut shares = seen.into_iter().zip([800, 400, 1400, 1400]);
    assert!(
        shares.all(|(seen, due)| (seen - due).abs() < due / 7),
        "{seen:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn it_expires_and_other_changes_neither_extend_nor_revive_it() {
    let db = command(|it| it.inject_errors(100));
    let (service, _) = guarded(&db);
    sleep(FIVE_MINUTES - ms(1)).await;
    db.update(|it| it.timeout(ms(500))).unwrap();
    assert_eq!(at_once(&service, succeeds()), Err(Failure));
    sleep(ms(1)).await;
    assert_eq!(at_once(&service, succeeds()), Ok(1));
    db.update(|it| it.timeout(ms(600)).inject_errors(100))
        .unwrap();
    assert_eq!(at_once(&service, succeeds()), Ok(2));
}

#[tokio::test(start_paused = true)]
async fn single_layers_inject_once_and_innermost_in_any_order() {
    for order in orders(&[Part::Breaker, Part::Timeout, Part::Bulkhead]) {
        let db = command(|it| it.inject_latency(ms(600)));
        let service = single_layers(&db, &order, &Backend::default());
        let began = Instant::now();
        assert_eq!(call(&service, succeeds()).await.brief(), Ok(1));
        assert_eq!(began.elapsed(), ms(600), "{order:?}");

        db.update(|it| it.inject_hangs(100)).unwrap();
        assert_eq!(call(&service, succeeds()).await.brief(), Err(Timeout));
        assert_eq!(health(db.circuit_breaker()), (2, 1), "{order:?}");
    }
}

#[tokio::test]
async fn delayed_blocking_work_may_still_block_as_it_likes() {
    let disk = command(|it| it.inject_latency(ms(5)).timeout(ms(60_000)));
    let (runtime, began) = (tokio::runtime::Handle::current(), Instant::now());
    let work = move || runtime.block_on(async { Ok::<_, Down>(1) });
    assert_eq!(disk.run_blocking(work).await.brief(), Ok(1));
    assert!(began.elapsed() >= ms(5));
}

#[test]
fn shares_that_cannot_be_are_refused() {
    let db = command(|it| it.inject_errors(60));
    let error = db.update(|it| it.inject_hangs(41)).unwrap_err().to_string();
    assert!(
        error.contains("inject_errors") && error.contains("at most 100"),
        "{error}"
    );
    assert!(db.update(|it| it.inject_errors(101)).is_err());
}

#[cfg(feature = "config")]
mod from_a_file {
    use super::*;
    use crate::support::{configs::load, logs::Log};

    #[tokio::test(start_paused = true)]
    async fn it_reaches_only_commands_whose_code_allows_it() {
        let (registry, warnings) = (Registry::new(), Log::at(tracing::Level::WARN));
        let allowed = registry.command_with("db", |it| it.allow_experiments(true));
        let ((db, _), (card, _)) = (
            guarded(&allowed.unwrap()),
            guarded(&registry.command("card")),
        );
        load(
            &registry,
            "hystrix.command.default.experiment.errorPercentage=100",
        );
        assert_eq!(at_once(&db, succeeds()), Err(Failure));
        assert_eq!(at_once(&card, succeeds()), Ok(1));
        assert_eq!(
            at_once(&guarded(&registry.command("new")).0, succeeds()),
            Ok(1)
        );

        load(&registry, "hystrix.command.db.fallback.enabled=true");
        assert_eq!(at_once(&db, succeeds()), Ok(1));
        let [begun] = warnings.with("has begun").try_into().unwrap();
        assert!(begun.contains(r#""db" error_percentage=100"#), "{begun}");
        let [card, new] = warnings.with("`allow_experiments`").try_into().unwrap();
        assert!(card.contains("card") && new.contains("new"));
    }

    #[tokio::test(start_paused = true)]
    async fn unless_allowed_it_cannot_change_the_codes_experiment() {
        let registry = Registry::new();
        let db = registry.command_with("db", |it| it.inject_latency(ms(10)));
        load(
            &registry,
            "hystrix.command.db.experiment.latencyInMilliseconds=900",
        );
        let began = Instant::now();
        call(&guarded(&db.unwrap()).0, succeeds()).await.unwrap();
        assert_eq!(began.elapsed(), ms(10));
    }

    #[tokio::test(start_paused = true)]
    async fn neither_a_reload_nor_a_new_key_begins_it_again() {
        let registry = Registry::new();
        let keyed = registry.keyed("shard", |request: &Request| request.key.unwrap());
        let service =
            Backend::default().behind(keyed.settings(|it| it.allow_experiments(true)).unwrap());
        let line = "hystrix.command.shard.experiment.errorPercentage=100";
        load(&registry, line);
        assert_eq!(at_once(&service, succeeds().keyed(1)), Err(Failure));

        sleep(FIVE_MINUTES - ms(1)).await;
        load(
            &registry,
            &format!("hystrix.command.shard.fallback.enabled=false\n{line}"),
        );
        assert_eq!(at_once(&service, succeeds().keyed(2)), Err(Failure));
        sleep(ms(1)).await;
        for key in 1..=3 {
            assert_eq!(at_once(&service, succeeds().keyed(key)), Ok(key));
        }
    }
}
