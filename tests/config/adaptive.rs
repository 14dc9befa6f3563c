//! The adaptive policy's switches in files.

use tower_hystrix::{
    Config, Registry,
    Severity::{Note, Warning},
};

use crate::reports::*;

const ADAPTIVE: &str = "execution.isolation.semaphore.adaptive";
const VOLUME: &str = "circuitBreaker.requestVolumeThreshold";

/// Whether the limit and the breaker of `users` are adaptive.
fn policy(registry: &Registry) -> [bool; 2] {
    let users = registry.command("users").snapshot();
    [users.is_limit_adaptive, users.circuit.is_adaptive]
}

#[test]
fn the_switch_loads_from_every_format_and_changes_live() {
    let registry = registry();
    for config in [
        yaml("hystrix:\n  adaptive: true"),
        properties("hystrix.adaptive=on"),
        toml("[hystrix]\nadaptive = true"),
    ] {
        assert_eq!(policy(&registry), [false; 2]);
        assert_eq!(registry.load(&config).unwrap().diagnostics(), []);
        assert_eq!(policy(&registry), [true; 2]);
        registry.load(&Config::new()).unwrap();
    }
    let slip = properties(&format!("{SIZE}=1\nhystrix.adaptive.enabled=true"));
    assert_one(&slip, Warning, 2, "`hystrix.adaptive`");
}

#[test]
fn zuuls_limit_is_fixed_only_if_it_is_written() {
    registry();
    let registry = Registry::adaptive();
    registry.load(&yaml("zuul.prefix: /api")).unwrap();
    assert_eq!(policy(&registry), [true; 2]);
    registry
        .load(&yaml("zuul.semaphore.maxSemaphores: 100"))
        .unwrap();
    assert_eq!(policy(&registry), [false, true]);
}

#[test]
fn the_summary_says_which_policy_holds_and_why() {
    let config = yaml(&format!(
        "hystrix.adaptive: true\nhystrix.command.set:\n  {LIMIT}: 5\n  {VOLUME}: 3"
    ));
    let report = config.check().unwrap();
    for (key, limit, breaker) in [
        (
            "other",
            "adaptive (implied by app.yml:1).",
            "adaptive (implied by app.yml:1).",
        ),
        (
            "set",
            "fixed (implied by app.yml:3).",
            "Hystrix's (implied by app.yml:4).",
        ),
    ] {
        let summary = report.summary(key);
        assert!(
            summary[0].ends_with(limit) && summary[2].ends_with(breaker),
            "{summary:?}"
        );
    }
}

#[test]
fn a_default_that_turns_half_of_the_policy_off_is_noted() {
    for (line, kept) in [
        (
            format!("hystrix.command.default.{LIMIT}"),
            "a fixed limit (app.yml:2)",
        ),
        (
            format!("hystrix.command.default.{VOLUME}"),
            "Hystrix's breaker (app.yml:2)",
        ),
        (SIZE.into(), "thread pools"),
    ] {
        assert_one(
            &yaml(&format!("hystrix.adaptive: true\n{line}: 5")),
            Note,
            1,
            kept,
        );
    }
}

#[test]
fn a_setting_that_the_policy_leaves_without_effect_is_named() {
    let command = |settings: String| yaml(&format!("hystrix.command.a: {{{settings}}}"));
    let bound = format!("{ADAPTIVE}.minLimit: 5");
    assert_one(
        &command(bound.clone()),
        Note,
        1,
        "only if `hystrix.adaptive`",
    );
    assert_one(
        &command(format!("{bound}, {LIMIT}: 9")),
        Warning,
        1,
        "fixes the limit",
    );
    assert_one(
        &command(format!("{bound}, {ADAPTIVE}.enabled: false")),
        Warning,
        1,
        "fixes the limit",
    );
    assert_eq!(
        diagnostics(&command(format!(
            "{bound}, {LIMIT}: 9, {ADAPTIVE}.enabled: true"
        ))),
        []
    );

    let switch = "circuitBreaker.adaptive.enabled: true";
    assert_one(
        &command(format!("{switch}, {VOLUME}: 3")),
        Warning,
        1,
        "is cancelled by the rule",
    );
    let exception = format!("hystrix.command: {{default.{VOLUME}: 3, a.{switch}}}");
    assert_eq!(diagnostics(&yaml(&exception)), []);
}
