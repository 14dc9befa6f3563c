//! Which bulkhead a command gets when no strategy is set.

use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::{
    CommandSettings, Error,
    Isolation::{self, Semaphore, Thread},
};

use crate::reports::*;

type Code = fn(CommandSettings) -> CommandSettings;

const NO_CODE: Code = |it| it;
const LIMITED: Code = |it| it.max_concurrent_requests(100);

fn pool_size(key: &str) -> String {
    format!("hystrix.threadpool.{key}.coreSize=2\n")
}

fn limit(key: &str) -> String {
    format!("hystrix.command.{key}.{LIMIT}=100\n")
}

#[test]
fn the_more_specific_setting_picks_the_isolation_and_a_tie_goes_to_threads() {
    let cases: [(String, Code, Isolation); 10] = [
        (pool_size("default"), NO_CODE, Thread),
        (pool_size("default"), LIMITED, Semaphore),
        (pool_size("default") + &limit("a"), NO_CODE, Semaphore),
        (pool_size("default") + &limit("default"), NO_CODE, Thread),
        (pool_size("a"), LIMITED, Thread),
        (
            pool_size("db") + &limit("default"),
            |it| it.group("db"),
            Thread,
        ),
        (
            pool_size("db") + &limit("a"),
            |it| it.group("db"),
            Semaphore,
        ),
        (limit("a"), |it| it.thread_pool("db"), Thread),
        (
            pool_size("default"),
            |it| it.fallback_max_concurrent_requests(5),
            Thread,
        ),
        (
            format!("hystrix.command.default.{STRATEGY}=THREAD"),
            LIMITED,
            Thread,
        ),
    ];
    for (number, (text, code, isolation)) in cases.into_iter().enumerate() {
        let registry = registry();
        registry.load(&properties(&text)).unwrap();
        let command = registry.command_with("a", code).unwrap();
        assert_eq!(command.snapshot().isolation, isolation, "{number}: {text}");
    }
}

#[tokio::test]
async fn a_keyed_layers_settings_are_as_specific_as_its_groups() {
    for (text, isolation) in [
        (pool_size("default"), Semaphore),
        (pool_size("api"), Thread),
        (pool_size("api") + &limit("api#7"), Semaphore),
    ] {
        let registry = registry();
        registry.load(&properties(&text)).unwrap();
        let layer = registry.keyed("api", u32::clone).settings(LIMITED).unwrap();
        let service = layer.layer(service_fn(async |_| Ok::<_, Error>(())));
        // The call makes the key's command. Its result could depend on how soon a thread starts.
        drop(service.oneshot(7).await);
        let key = registry.command("api#7").snapshot();
        assert_eq!(key.isolation, isolation, "{text}");
    }
}

#[test]
fn explain_names_the_line_that_chose_the_semaphore() {
    let report = properties(&(pool_size("default") + &limit("a"))).check();
    let section = tower_hystrix::configuration::Section::Command;
    let (value, source) = setting(&report.unwrap(), section, "a", STRATEGY);
    assert_eq!(value, "SEMAPHORE");
    assert_eq!(source, "implied by a semaphore setting in app.properties:2");
}
