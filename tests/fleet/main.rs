//! Real gateways under a real Prometheus: `cargo test --all-features --test fleet -- --ignored`.
#![cfg(feature = "full")]

mod global_recorder;
mod prometheus;
#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use axum::{Router, http::StatusCode, routing::get};
use futures_util::FutureExt;
use metrics_exporter_prometheus::PrometheusBuilder;
use prometheus::{Prometheus, promtool};
use serde_json::{Value, json};
use tokio::time::sleep;
use tower_hystrix::{Error, Registry};

use crate::support::{clients::plain, programs::Gateway, servers::serve};

const GRAFANA: &str = include_str!("../../docs/prometheus/grafana.json");

/// Nothing here depends on how fast the machine is.
const PATIENT: &str = "
hystrix.command.default.execution.timeout.enabled=false
hystrix.command.default.metrics.rollingStats.timeInMilliseconds=3600000
hystrix.command.default.circuitBreaker.sleepWindowInMilliseconds=3600000
";

async fn send(gateway: &Gateway, path: &str, times: usize) {
    let (client, url) = (plain(), format!("http://{}{path}", gateway.proxy));
    for _ in 0..times {
        client
            .get(&url)
            .send()
            .await
            .unwrap()
            .bytes()
            .await
            .unwrap();
    }
}

/// Each panel's queries, by title, with the variables filled in as Grafana would.
fn panel_queries() -> Vec<(String, String)> {
    let dashboard: Value = serde_json::from_str(GRAFANA).unwrap();
    let mut queries = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap();
            let query = query.replace("$job", "shop").replace("$command", ".*");
            let query = query.replace("$instance", ".*");
            let title = panel["title"].as_str().unwrap();
            queries.push((title.into(), query.replace("$__rate_interval", "1h")));
        }
    }
    queries
}

async fn panel(prometheus: &Prometheus, title: &str) -> f64 {
    let (_, query) = panel_queries()
        .into_iter()
        .find(|(it, _)| it == title)
        .unwrap();
    prometheus.query(&query).await[0]
}

#[tokio::test]
#[ignore = "needs prometheus and promtool"]
async fn two_gateways_add_up_to_one_fleet() {
    let upstream = Router::new()
        .route("/quick", get(async || "ok"))
        .route(
            "/slow",
            get(async || sleep(Duration::from_millis(1100)).await),
        )
        .route("/broken", get(async || StatusCode::INTERNAL_SERVER_ERROR));
    let upstream = serve(upstream).await;
    let on_threads = format!("{PATIENT}hystrix.threadpool.upstream.coreSize=4");
    let busy = Gateway::start(upstream.address(), PATIENT).await;
    let ailing = Gateway::start(upstream.address(), &on_threads).await;
    let prometheus = Prometheus::start(&[&busy.admin, &ailing.admin]).await;
    // Every series is there before the first call, so a rate misses none.
    prometheus
        .wait_for("count(hystrix_latency_seconds_count == 0)", 2.0)
        .await;

    send(&busy, "/quick", 200).await;
    tokio::join!(
        send(&ailing, "/slow", 2),
        send(&ailing, "/slow", 2),
        send(&ailing, "/slow", 2)
    );
    send(&ailing, "/broken", 44).await;

    for (query, expected) in [
        ("sum(hystrix_calls_total)", 250),
        (r#"sum(hystrix_calls_total{outcome="success"})"#, 206),
        (r#"sum(hystrix_calls_total{outcome="failure"})"#, 14),
        (r#"sum(hystrix_calls_total{outcome="short_circuited"})"#, 30),
        ("sum(hystrix_latency_seconds_count)", 220),
        (r#"sum(hystrix_latency_seconds_bucket{le="+Inf"})"#, 220),
        ("sum(hystrix_thread_pool_executed_total)", 20),
        (
            r#"count(ALERTS{alertname="HystrixCircuitOpen",command="upstream"})"#,
            1,
        ),
    ] {
        prometheus.wait_for(query, expected.into()).await;
    }

    let queries = panel_queries();
    assert_eq!(queries.len(), GRAFANA.matches("\"expr\"").count());
    for (title, query) in queries {
        let values = prometheus.query(&query).await;
        let has_data = !values.is_empty() && values.iter().all(|value| value.is_finite());
        assert!(has_data, "{title}: {values:?}");
    }
    assert_eq!(
        panel(&prometheus, "Instances with an open circuit").await,
        1.0
    );
    let (_, open) = panel_queries().remove(0);
    let on_ailing = format!(
        r#"({open}) and on (instance) up{{instance="{}"}}"#,
        ailing.admin
    );
    assert_eq!(prometheus.query(&open).await, [2.0]);
    assert_eq!(prometheus.query(&on_ailing).await, [2.0]);
    assert_eq!(panel(&prometheus, "Instances reporting").await, 2.0);
    // Averaging the two gateways would give 44% errors, and about half of this percentile.
    assert!((0.1..0.3).contains(&panel(&prometheus, "Errors").await));
    assert!(panel(&prometheus, "99th percentile latency").await > 1.0);

    for Gateway { admin, .. } in [&busy, &ailing] {
        let scrape = plain().get(format!("http://{admin}/metrics")).send();
        promtool(
            &["check", "metrics"],
            &scrape.await.unwrap().text().await.unwrap(),
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn percentiles_work_through_the_facade_too() {
    let (registry, recorder) = (Registry::new(), PrometheusBuilder::new().build_recorder());
    let (publisher, handle) = (registry.metrics_publisher(), recorder.handle());
    let odd = registry
        .command_with("a \"b\"\n", |it| it.timeout_enabled(false))
        .unwrap();
    let slow = async {
        sleep(Duration::from_millis(300)).await;
        Ok::<_, Error>(())
    };
    odd.run(slow).await.unwrap();
    metrics::with_local_recorder(&recorder, || publisher.publish());

    let target = serve(Router::new().route("/metrics", get(async move || handle.render()))).await;
    let prometheus = Prometheus::start(&[target.address()]).await;
    let median = r#"histogram_quantile(0.5, hystrix_latency_seconds_bucket{command="a \"b\"\n"})"#;
    prometheus
        .wait_for(&format!("{median} > bool 0.25"), 1.0)
        .await;
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_every_family_under_any_name() {
    let registry = Registry::new();
    let odd = registry
        .command_with("a\\\"} 1\n", |it| it.thread_pool("io"))
        .unwrap();
    let load = async |ids: Vec<u8>| Ok(ids.into_iter().map(|id| (id, id)).collect());
    registry.collapser("names").build(&odd, load).unwrap();
    promtool(&["check", "metrics"], &registry.prometheus_text()).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn the_median_tells_slow_calls_from_timeouts() {
    let registry = Registry::new();
    for (key, millis) in [("slow", 600), ("hung", 5000)] {
        let call = sleep(Duration::from_millis(millis)).map(Ok::<_, Error>);
        let result = registry.command(key).run(call).await;
        assert_eq!(result.is_ok(), key == "slow");
    }
    let text = registry.prometheus_text();
    let buckets = text.lines().filter(|line| line.contains("_bucket{"));
    let buckets = buckets.filter_map(|line| line.rsplit_once(' '));
    let input =
        Vec::from_iter(buckets.map(|(series, values)| json!({"series": series, "values": values})));
    let query = json!({
        "expr": "round(1000 * histogram_quantile(0.5, hystrix_latency_seconds_bucket))",
        "exp_samples": [
            {"labels": "{command='slow'}", "value": 600},
            {"labels": "{command='hung'}", "value": 950},
        ],
    });
    let test =
        json!({"tests": [{"interval": "1m", "input_series": input, "promql_expr_test": [query]}]});
    promtool(&["test", "rules", "/dev/stdin"], &test.to_string()).await;
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn the_alerts_fire_when_they_should() {
    promtool(&["check", "rules", "docs/prometheus/alerts.yml"], "").await;
    promtool(&["test", "rules", "tests/fleet/alerts.yml"], "").await;
}
