use std::{future::pending, ops::RangeInclusive};

use futures_util::poll;
use tower_hystrix::*;

use crate::{ms, timers::Backend};

#[test]
fn bad_bounds_are_an_error_that_names_them() {
    let message = |min, max| {
        let layer = SemaphoreBulkheadLayer::new(10).adaptive_limit(RangeInclusive::new(min, max));
        layer.unwrap_err().to_string()
    };
    assert!(message(0, 5).contains("`min_adaptive_limit`"));
    assert!(message(1, usize::MAX).contains("`max_adaptive_limit`"));
    assert!(message(6, 5).contains("minLimit), which is 6"));

    let command = Registry::new().command("backend");
    let error = command
        .update(|c| c.min_adaptive_limit(10_001))
        .unwrap_err();
    assert!(error.to_string().contains("maxLimit), which is 10000"));
}

#[test]
fn it_begins_at_the_fixed_limit_or_the_nearest_bound() {
    let start = |bounds| {
        SemaphoreBulkheadLayer::new(10)
            .adaptive_limit(bounds)
            .unwrap()
            .limit()
    };
    assert_eq!([start(1..=50), start(20..=50), start(3..=3)], [10, 20, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_command_takes_it_up_keeps_it_and_drops_it_live() {
    let command = Registry::new().command("backend");
    let (backend, limit) = (Backend::new(20, ms(50)), || command.snapshot().permit_limit);
    backend.overload(&command, 50).await;
    assert_eq!(limit(), 10);

    command.update(|c| c.adaptive_limit_enabled(true)).unwrap();
    backend.overload(&command, 150).await;
    let learned = limit();
    assert!((25..=35).contains(&learned), "{learned}");

    command
        .update(|c| c.timeout(ms(900)).max_adaptive_limit(500))
        .unwrap();
    assert_eq!(limit(), learned);
    command.update(|c| c.max_adaptive_limit(15)).unwrap();
    assert_eq!(limit(), 15);

    // Calls that began under the rule end after it has gone.
    command.update(|c| c.adaptive_limit_enabled(false)).unwrap();
    backend.overload(&command, 50).await;
    assert_eq!(limit(), 10);
}

#[cfg(feature = "config")]
#[tokio::test(start_paused = true)]
async fn a_file_turns_it_on_and_a_reload_keeps_what_it_learned() {
    const PREFIX: &str = "hystrix.command.default.execution.isolation";
    let registry = Registry::new();
    let load = |name: &str, value: &str| {
        let pairs = [("semaphore.adaptive.enabled", "true"), (name, value)];
        let pairs = pairs.map(|(name, value)| (format!("{PREFIX}.{name}"), value.to_owned()));
        registry.load(&Config::new().pairs(pairs))
    };
    load("thread.timeoutInMilliseconds", "800").unwrap();
    let command = registry.command("backend");
    Backend::new(20, ms(50)).overload(&command, 150).await;
    let learned = command.snapshot().permit_limit;
    assert!(learned > 20, "{learned}");

    load("thread.timeoutInMilliseconds", "900").unwrap();
    load("semaphore.adaptive.minLimit", "20000").unwrap_err();
    assert_eq!(command.snapshot().permit_limit, learned);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_names_the_setting_that_would_have_admitted_it() {
    let command = Registry::new().command_with("backend", |c| c.max_concurrent_requests(1));
    let command = command.unwrap();
    let mut running = Box::pin(command.run(pending::<Result<(), Error>>()));
    assert!(poll!(&mut running).is_pending());
    let assert_names = async |setting| {
        let call = command.run(async { Ok::<_, Error>(()) });
        let message = call.await.unwrap_err().to_string();
        assert!(message.contains(setting), "{message}");
    };
    assert_names("raise `max_concurrent_requests`").await;
    command.update(|c| c.adaptive_limit_enabled(true)).unwrap();
    let crowd = (0..20).map(|_| command.run(pending::<Result<(), Error>>()));
    let answers = futures_util::future::join_all(crowd).await;
    let message = answers[19].as_ref().unwrap_err().to_string();
    assert!(
        message.contains("the adaptive limit holds it to 1 "),
        "{message}"
    );
    command.update(|c| c.max_adaptive_limit(1)).unwrap();
    assert_names("raise `max_adaptive_limit`").await;
}
