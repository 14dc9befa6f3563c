//! The values that Zuul and Spring Cloud Gateway gave Hystrix.

use tower_hystrix::{
    Config,
    Severity::{Error, Note, Warning},
    configuration::Section,
};

use crate::reports::*;

const POOL: &str = "threadPoolKeyOverride";

fn zuul(lines: &str) -> Config {
    properties(&format!("zuul.routes.users.path=/users/**\n{lines}"))
}

fn of_keys<const N: usize>(config: &Config, keys: [&str; N], property: &str) -> [String; N] {
    keys.map(|key| command(config, key, property))
}

#[test]
fn a_zuul_file_has_zuuls_defaults() {
    let config = zuul("hystrix.threadpool.default.coreSize=3");
    let values = [STRATEGY, LIMIT, TIMEOUT].map(|name| command(&config, "users", name));
    assert_eq!(values, ["SEMAPHORE", "100", "4000"]);
    assert_eq!(
        setting(&config.check().unwrap(), Section::Command, "users", LIMIT).1,
        "Zuul's default, by app.properties:1"
    );
    assert_clean(&zuul(""));
}

#[test]
fn zuuls_limits_rank_between_default_and_a_commands_own() {
    let config =
        yaml("zuul: {semaphore.max-semaphores: 500, eureka.Or-ders.semaphore.maxSemaphores: 800}");
    assert_eq!(
        of_keys(&config, ["users", "Or-ders"], LIMIT),
        ["500", "800"]
    );
    assert_clean(&config);

    let general = "zuul.semaphore.maxSemaphores=500";
    let config = zuul(&format!("{general}\nhystrix.command.default.{LIMIT}=7"));
    assert_eq!(command(&config, "users", LIMIT), "500");
    assert_one(
        &config,
        Warning,
        3,
        "cancelled by `zuul.semaphore.maxSemaphores`",
    );
    assert_clean(&zuul(&format!(
        "{general}\nhystrix.command.default.{LIMIT}=500"
    )));

    let own = format!("zuul.eureka.a.semaphore.maxSemaphores=800\nhystrix.command.a.{LIMIT}=7");
    assert_eq!(command(&zuul(&own), "a", LIMIT), "7");
    assert_one(&zuul(&own), Warning, 2, "cancelled by `hystrix.command.a.");
}

#[test]
fn a_default_that_zuul_ignored_applies_with_a_warning() {
    for (property, value, zuuls) in [(LIMIT, "9000", "100"), (STRATEGY, "THREAD", "SEMAPHORE")] {
        let config = zuul(&format!("hystrix.command.default.{property}={value}"));
        assert_eq!(command(&config, "users", property), value);
        assert_one(&config, Warning, 2, &format!("ignored it and used {zuuls}"));
    }
}

#[test]
fn routes_on_threads_share_a_pool_unless_told_otherwise() {
    let threads = "zuul.ribbon-isolation-strategy=thread\nhystrix.threadpool.gw-users.coreSize=3";
    let separate = format!("{threads}\nzuul.threadPool.useSeparateThreadPools=true");
    let prefixed = format!("{separate}\nzuul.thread-pool.thread-pool-key-prefix=gw-");
    for (lines, pools) in [
        (threads, ["RibbonCommand", "RibbonCommand"]),
        (&separate, ["", ""]),
        (&prefixed, ["gw-users", ""]),
    ] {
        let (config, keys) = (zuul(lines), ["users", "ads"]);
        assert_eq!(of_keys(&config, keys, POOL), pools, "{lines}");
        assert_eq!(of_keys(&config, keys, STRATEGY), ["THREAD"; 2]);
        assert_clean(&config);
    }

    let registry = registry();
    let sized = format!("{threads}\nhystrix.threadpool.RibbonCommand.coreSize=40");
    registry.load(&zuul(&sized)).unwrap();
    registry.command("users");
    assert_eq!(registry.snapshot().thread_pools[0].maximum_size, 40);
}

#[test]
fn ribbon_gives_the_timeout_only_under_zuul_and_where_hystrix_has_none() {
    let ribbon =
        "ribbon.ReadTimeout=5000\nribbon.MaxAutoRetries=1\nslow.ribbon.ConnectTimeout=3000";
    let keys = ["users", "slow"];
    assert_eq!(of_keys(&zuul(ribbon), keys, TIMEOUT), ["24000", "32000"]);
    assert_eq!(of_keys(&properties(ribbon), keys, TIMEOUT), ["1000"; 2]);
    let notes = all(&zuul(ribbon), Note);
    assert!(!notes.iter().any(|note| note.message.contains("no effect")));

    for (key, timeouts) in [("default", ["70", "70"]), ("slow", ["24000", "70"])] {
        let config = zuul(&format!("{ribbon}\nhystrix.command.{key}.{TIMEOUT}=70"));
        assert_eq!(of_keys(&config, keys, TIMEOUT), timeouts);
    }
}

#[test]
fn a_spelling_that_ribbon_ignored_is_ignored_with_a_warning() {
    for name in ["ribbon.read-timeout", "users.ribbon.readTimeout"] {
        let config = zuul(&format!("{name}=9000"));
        assert_eq!(command(&config, "users", TIMEOUT), "4000");
        assert_one(&config, Warning, 2, "Ribbon reads only `ReadTimeout`");
    }
}

#[test]
fn a_feign_clients_pool_needs_a_group_in_code() {
    let notes = |line: &str| {
        let pools = format!("{SIZE}=10\nhystrix.threadpool.user-service.coreSize=200");
        let notes = all(&properties(&format!("{pools}\n{line}")), Note);
        notes
            .iter()
            .filter(|it| it.message.contains(r#"`.group("user-service")`"#))
            .count()
    };
    let method = "hystrix.command.UserClient#all()";
    assert_eq!(notes("feign.hystrix.enabled=true"), 1);
    assert_eq!(notes(&format!("{method}.{TIMEOUT}=4000")), 1);
    assert_eq!(notes(&format!("{method}.{POOL}=user-service")), 0);
    assert_eq!(notes(""), 0);
}

#[test]
fn a_bad_value_is_an_error_only_where_it_is_used() {
    assert_one(&zuul("zuul.semaphore.max-semaphores=0"), Error, 2, "from 1");
    assert_one(&zuul("ribbon.ReadTimeout=5s"), Error, 2, "whole number");
    assert_clean(&zuul(&format!(
        "ribbon.ReadTimeout=5s\nhystrix.command.default.{TIMEOUT}=1"
    )));
}

#[test]
fn a_limit_that_is_misspelt_or_in_a_dormant_document_is_named() {
    for name in [
        "semaphore.max-semaphore",
        "routes.users.semaphore.maxSemaphores",
    ] {
        let config = zuul(&format!("zuul.{name}=500"));
        assert_one(&config, Warning, 2, "write `zuul.semaphore.maxSemaphores`");
    }
    let text = format!("{SIZE}: 1\n---\nspring.profiles: prod\nzuul.semaphore.maxSemaphores: 500");
    assert_one(&yaml(&text).profile("Prod"), Note, 4, "not in force");
}

#[test]
fn a_clients_timeout_that_was_the_only_one_is_a_warning() {
    let off = "hystrix.command.default.execution.timeout.enabled=false";
    for name in [
        "ribbon.ReadTimeout",
        "feign.client.config.default.readTimeout",
    ] {
        let config = properties(&format!("{off}\n{name}=3000"));
        assert_one(&config, Warning, 2, "nothing here ends a call that hangs");
    }
}

#[test]
fn a_hystrix_filter_runs_under_a_semaphore() {
    let gateway = |line: &str| {
        yaml(&format!(
            "{line}
spring.cloud.gateway:
  default-filters: [Hystrix=short]
  routes:
    - filters: [{{name: Hystrix, args: {{name: long}}}}]"
        ))
    };
    let (config, keys) = (gateway(&format!("{SIZE}: 3")), ["short", "long", "other"]);
    assert_eq!(
        of_keys(&config, keys, STRATEGY),
        ["SEMAPHORE", "SEMAPHORE", "THREAD"]
    );
    assert_clean(&config);

    let config = gateway(&format!(
        "hystrix.command: {{default.{STRATEGY}: THREAD, long.{STRATEGY}: THREAD}}"
    ));
    assert_eq!(of_keys(&config, keys, STRATEGY), ["THREAD"; 3]);
    assert_one(
        &config,
        Warning,
        1,
        "Spring Cloud Gateway (app.yml:3) ignored it",
    );
}

#[test]
fn a_circuit_breaker_filter_runs_under_a_semaphore_too() {
    let config = yaml(&format!(
        "{SIZE}: 50
spring.cloud.gateway.routes:
  - filters: [CircuitBreaker=short]
  - filters: [{{name: CircuitBreaker, args: {{name: long}}}}]
  - {{id: nameless, filters: [{{name: CircuitBreaker}}]}}
  - {{id: bare, metadata: [CircuitBreaker]}}"
    ));
    let keys = ["short", "long", "nameless", "bare"];
    assert_eq!(
        of_keys(&config, keys, STRATEGY),
        ["SEMAPHORE", "SEMAPHORE", "SEMAPHORE", "THREAD"]
    );
    assert_eq!(command(&config, "long", LIMIT), "10");
    assert_clean(&config);
}

#[test]
fn a_key_that_no_filter_names_is_a_warning() {
    let gateway = |lines: &str| {
        yaml(&format!(
            "hystrix.command.fallbackcmd.{TIMEOUT}: 10000\nspring.cloud.gateway: {{{lines}}}"
        ))
    };
    for lines in ["routes: [{id: a}]", "routes: [{filters: [Hystrix=other]}]"] {
        assert_one(&gateway(lines), Warning, 1, "filter names `fallbackcmd`");
    }
    for lines in [
        "routes: [{filters: [Hystrix=fallbackcmd]}]",
        "routes: [{id: fallbackcmd}], default-filters: [CircuitBreaker]",
        "routes: [{filters: ['Hystrix=${t.unset}']}]",
        // Its routes are in another file, or in code.
        "metrics.enabled: true",
    ] {
        assert_clean(&gateway(lines));
    }
}

#[test]
fn another_librarys_key_gets_no_suggestion() {
    for name in ["propagate.request-attribute.enabled", "tracing.enabled"] {
        let config = properties(&format!("{SIZE}=1\nhystrix.{name}=true"));
        assert_one(&config, Warning, 2, "unless your own code reads it");
    }
    let config = properties(&format!("{SIZE}=1\nhystrix.circuitBreaker.enabled=true"));
    assert_one(
        &config,
        Warning,
        2,
        "`hystrix.command.default.circuitBreaker.enabled`",
    );
}
