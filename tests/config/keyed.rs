//! A configuration and the keys of a keyed layer.

use std::time::Duration;

use tokio::time::advance;
use tower::{Layer, Service, service_fn, util::BoxCloneService};
use tower_hystrix::{CommandSettings, Error, ErrorKind, Registry, Severity};

use crate::{reports::*, support::commands::keys};

const FORCE_OPEN: &str = "circuitBreaker.forceOpen";

type Api = BoxCloneService<String, (), Error>;

/// The group `api`, with room for one key.
fn api(registry: &Registry, settings: fn(CommandSettings) -> CommandSettings) -> Api {
    let layer = registry.keyed("api", String::clone).settings(settings);
    let backend = service_fn(async |_| Ok::<_, Error>(()));
    BoxCloneService::new(layer.unwrap().max_keys(1).layer(backend))
}

/// The command that short-circuits `key`, if one does.
async fn refuser(api: &mut Api, key: &str) -> Option<String> {
    let error = api.call(key.into()).await.err()?;
    assert_eq!(error.kind(), ErrorKind::ShortCircuited);
    error.command().map(str::to_owned)
}

#[tokio::test(start_paused = true)]
async fn a_groups_properties_reach_its_keys_and_its_overflow() {
    let registry = registry();
    let mut api = api(&registry, |it| it);
    assert_eq!(refuser(&mut api, "a").await, None);

    let config = properties(&format!("hystrix.command.api.{FORCE_OPEN}=true"));
    registry.load(&config.strict(true)).unwrap();
    assert_eq!(refuser(&mut api, "a").await.unwrap(), "api#a");
    assert_eq!(refuser(&mut api, "b").await.unwrap(), "api#overflow");
    advance(Duration::from_secs(10)).await;
    assert_eq!(refuser(&mut api, "get()").await.unwrap(), "api#get()");
}

#[tokio::test(start_paused = true)]
async fn a_group_ranks_over_its_layers_code_and_under_all_that_is_a_keys_own() {
    let registry = registry();
    let mut api = api(&registry, |it| it.max_concurrent_requests(2));
    api.call("a".into()).await.unwrap();
    let key = registry.command("api#a");
    let limit_under = |levels: &[(&str, usize)]| {
        let line =
            |(key, limit): &(&str, usize)| format!("hystrix.command.{key}.{LIMIT}={limit}\n");
        let text: String = levels.iter().map(line).collect();
        registry.load(&properties(&text)).unwrap();
        key.snapshot().permit_limit
    };

    assert_eq!(limit_under(&[("default", 1)]), 2);
    assert_eq!(limit_under(&[("api", 3)]), 3);
    key.update(|it| it.max_concurrent_requests(4)).unwrap();
    assert_eq!(limit_under(&[("api", 3)]), 4);
    assert_eq!(limit_under(&[("api", 3), ("api#a", 5)]), 5);
}

#[test]
fn explain_and_a_registry_agree_that_a_group_reaches_all_but_feigns_keys() {
    let config = properties(&format!("hystrix.command.api.{LIMIT}=3"));
    let registry = registry();
    registry.load(&config).unwrap();
    for (key, limit) in [("api#/users", 3), ("api#find(Long)", 10), ("apis#a", 10)] {
        assert_eq!(command(&config, key, LIMIT), limit.to_string());
        assert_eq!(registry.command(key).snapshot().permit_limit, limit);
    }
}

#[test]
fn a_diagnostic_points_at_the_groups_line() {
    let config = properties(&format!(
        "hystrix.command.api.circuitBreaker.enabled=false\nhystrix.command.api#a.{FORCE_OPEN}=true"
    ));
    assert_one(&config, Severity::Warning, 2, "at app.properties:1");
}

#[test]
fn a_group_is_used_from_the_moment_that_its_layer_is_made() {
    let registry = registry();
    let config = properties(&format!("hystrix.command.api.{LIMIT}=3"));
    registry.load(&config).unwrap();
    assert_eq!(registry.unused_keys(), ["hystrix.command.api"]);
    let _api = api(&registry, |it| it);
    assert_eq!(registry.unused_keys(), [""; 0]);
}

#[test]
fn a_load_that_conflicts_with_a_layers_code_is_refused_before_any_key_is_made() {
    let registry = registry();
    let _api = api(&registry, |it| it.min_adaptive_limit(50));
    for key in ["api", "api#a"] {
        let line =
            format!("hystrix.command.{key}.execution.isolation.semaphore.adaptive.maxLimit=5");
        let error = registry.load(&properties(&line)).unwrap_err();
        assert!(error.to_string().contains("a setting in code"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_configured_key_has_its_own_command_in_a_full_table_and_keeps_it() {
    let registry = registry();
    let mut api = api(&registry, |it| it);
    for key in ["made-up", "bad"] {
        assert_eq!(refuser(&mut api, key).await, None);
    }
    let config = properties(&format!("hystrix.command.api#bad.{FORCE_OPEN}=true"));
    registry.load(&config).unwrap();
    assert_eq!(refuser(&mut api, "bad").await.unwrap(), "api#bad");

    advance(Duration::from_secs(10)).await;
    assert_eq!(refuser(&mut api, "new").await, None);
    assert_eq!(keys(&registry), ["api#bad", "api#new", "api#overflow"]);
}

#[tokio::test(start_paused = true)]
async fn a_variable_reaches_every_spelling_of_a_key_and_makes_few_commands() {
    const VARIABLE: &str = "HYSTRIX_COMMAND_API_BAD_HOST_CIRCUITBREAKER_FORCEOPEN";
    if std::env::var_os(VARIABLE).is_none() {
        // Setting a variable in this process would take `unsafe`.
        let name = "keyed::a_variable_reaches_every_spelling_of_a_key_and_makes_few_commands";
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.arg(name).env(VARIABLE, "true").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    let registry = registry();
    registry.load(&tower_hystrix::Config::new().env()).unwrap();
    let mut api = api(&registry, |it| it);
    assert_eq!(refuser(&mut api, "made-up").await, None);
    assert_eq!(refuser(&mut api, "bad.host").await.unwrap(), "api#bad.host");

    for dashes in 0..100 {
        let spelling = format!("bad{}host", "-".repeat(dashes));
        assert!(refuser(&mut api, &spelling).await.is_some());
    }
    advance(Duration::from_secs(10)).await;
    assert_eq!(refuser(&mut api, "new").await, None);
    let keys = keys(&registry);
    assert!(keys.contains(&"api#bad.host".into()) && keys.contains(&"api#BADHOST".into()));
    assert_eq!(keys.len(), 16 + 2, "{keys:?}");
}
