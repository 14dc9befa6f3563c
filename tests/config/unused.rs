//! Keys that are configured, and that the code never asks for.

use crate::reports::*;

#[test]
fn keys_that_nothing_uses_are_listed() {
    let config = properties(&format!(
        "hystrix.command.default.{TIMEOUT}=1
         hystrix.command.my-service.{TIMEOUT}=1
         hystrix.command.ads.threadPoolKeyOverride=used
         hystrix.threadpool.used.coreSize=1
         hystrix.threadpool.idle.coreSize=1
         hystrix.collapser.prices.maxRequestsInBatch=1"
    ));
    let registry = registry();
    registry.load(&config).unwrap();
    registry.command("Client#get(Long)");
    registry.command("ads");
    assert_eq!(
        registry.unused_keys(),
        [
            "hystrix.command.my-service",
            "hystrix.threadpool.idle",
            "hystrix.collapser.prices"
        ]
    );
}

#[test]
fn a_reload_that_misspells_a_key_in_use_is_logged_at_once() {
    let registry = registry();
    let load = |keys: &[&str]| {
        let line = |key| format!("hystrix.command.{key}.{LIMIT}=50\n");
        let text: String = keys.iter().map(line).collect();
        registry.load(&properties(&text)).unwrap();
    };
    load(&["invoices"]);
    registry.command("invoices");
    load(&["invoices", "made-later"]);
    assert!(!is_logged(&["WARN", "invoices"]));

    load(&["invocies", "made-later"]);
    assert!(is_logged(&[
        "WARN",
        "nothing uses `hystrix.command.invocies`, while `hystrix.command.invoices`",
    ]));
    assert!(!is_logged(&["WARN", "made-later"]));
}

#[tokio::test]
async fn a_misspelt_route_in_code_is_listed() {
    use tower::{Layer, ServiceExt, service_fn};

    let registry = registry();
    let routes = registry.keyed("api", |path: &&str| *path);
    for key in ["api#/report", "api#/reprot", "other#/reprot"] {
        let settings = |it: tower_hystrix::CommandSettings| it.timeout_enabled(false);
        registry.command_with(key, settings).unwrap();
    }
    let service = routes.layer(service_fn(|_| async { std::io::Result::Ok(()) }));
    service.oneshot("/report").await.unwrap();
    assert_eq!(registry.unused_keys(), ["hystrix.command.api#/reprot"]);
}
