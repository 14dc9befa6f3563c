//! `${name:default}`. Those that read the environment are tested through the tool.

use tower_hystrix::{Config, Severity::Error};

use crate::reports::*;

fn with(others: &str, value: &str) -> Config {
    properties(&format!("{SIZE}={value}\n{others}"))
}

#[test]
fn they_chain_nest_and_join() {
    for (others, value) in [
        ("", "${t.unset:12}"),
        ("t.a=12", "${t.a:7}"),
        ("t.a=${t.b}\nt.b=${t.c:12}", "${t.a}"),
        ("t.b=12", "${t.a:${t.b:${t.c}}}"),
        ("t.zone=eu\nt.size.eu=12", "${t.size.${t.zone}}"),
        ("t.a=1", "${t.a}${t.none:}2"),
        ("t.poolSize=12", "${t.pool-size}"),
        ("t-size=99", "${T_SIZE:12}"),
        ("", "${t.unset: 12}"),
        (
            "hystrix.threadpool.a.coreSize=12",
            "${hystrix.threadpool.a.coreSize}",
        ),
        ("t.broken=${t.unset}\nt.loop=${t.loop}", "12"),
    ] {
        assert_eq!(size(&with(others, value)), "12", "{value}");
    }
    assert_eq!(
        size(&yaml(&format!("t.sizes: [3, 12]\n{SIZE}: ${{t.sizes[1]}}"))),
        "12"
    );
}

#[test]
fn they_see_the_last_value_of_any_source() {
    let config =
        with("t.a=1", "${t.a}").text("values.toml", tower_hystrix::ConfigFormat::Toml, "t.a = 2");
    assert_eq!(size(&config), "2");
    assert_clean(&config);
}

#[test]
fn a_fault_is_an_error_at_our_line() {
    for (others, value, cause) in [
        (
            "",
            "${t.a}",
            "`t.a` is neither a key nor an environment variable",
        ),
        (
            "t.a=${t.b}",
            "${t.a}",
            "at app.properties:2 that is not set",
        ),
        ("t.a=${t.b}\nt.b=${t.a}", "${t.a}", "circular"),
        ("", &format!("${{{SIZE}:3}}"), "circular"),
        ("", "${t.a:3", "has no `}`"),
        ("t.a=many", "${t.a}", "must be a whole number, not `${t.a}`"),
    ] {
        assert_one(&with(others, value), Error, 1, cause);
    }
}
