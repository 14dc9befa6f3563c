//! Waits, rates and refusals, in Prometheus and on the page.

use futures_util::{FutureExt, future::join_all};
use http::Request;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::time::sleep;
use tower::ServiceExt;
use tower_hystrix::*;

use crate::support::times::SECOND;

async fn tile(registry: &Registry) -> Value {
    let request = Request::get("/?part=figures").body(Body::empty()).unwrap();
    let response = registry.dashboard::<()>().oneshot(request).await.unwrap();
    let figures = response.into_body().collect().await.unwrap().to_bytes();
    serde_json::from_slice::<Value>(&figures).unwrap()["commands"][0].take()
}

fn sample(registry: &Registry, series: &str) -> f64 {
    let text = registry.prometheus_text();
    let value = text.lines().find_map(|line| line.strip_prefix(series));
    value.expect(series).trim().parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_stated_rate_shows_with_its_waits_and_refusals_and_no_tenants_name() {
    let registry = Registry::adaptive();
    let mail = registry.command_with("mail", |it| it.rate_limit(1, 2 * SECOND));
    let mail = mail.unwrap();
    let send = async || mail.run(async { Ok::<_, Error>(()) }).await;
    let patient = CallContext::current()
        .with_tenant("acme")
        .with_patience(60 * SECOND);

    send().await.unwrap();
    send().await.unwrap_err();
    patient.clone().run(send()).await.unwrap();
    let mut waiting = Box::pin(patient.run(send()));
    assert!(waiting.as_mut().now_or_never().is_none());

    for (series, value) in [
        (
            r#"calls_rate_limited_total{command="mail",limit="stated"}"#,
            1.0,
        ),
        (
            r#"calls_rate_limited_total{command="mail",limit="found"}"#,
            0.0,
        ),
        (
            r#"rate_limit_calls_per_second{command="mail",limit="stated"}"#,
            0.5,
        ),
        (r#"calls_waiting{command="mail"}"#, 1.0),
        (r#"wait_seconds_count{command="mail"}"#, 1.0),
        (r#"wait_seconds_sum{command="mail"}"#, 2.0),
    ] {
        assert_eq!(
            sample(&registry, &format!("hystrix_{series}")),
            value,
            "{series}"
        );
    }
    let tile = tile(&registry).await;
    assert_eq!(
        tile["rateLimit"],
        json!({ "calls": 1, "period": 2000, "refused": 1 })
    );
    assert_eq!(
        tile["waits"],
        json!({ "now": 1, "total": 1, "mean": 2000.0 })
    );
    assert!(!format!("{tile}{}", registry.prometheus_text()).contains("acme"));
}

#[tokio::test(start_paused = true)]
async fn a_quota_that_was_found_shows_with_what_it_held_back() {
    let registry = Registry::adaptive();
    let model = registry.command("model");
    let provider = RateLimitLayer::new(5, SECOND / 10);
    let provider = tower::Layer::layer(&provider, tower::service_fn(async |()| Ok::<_, Error>(())));
    let kinds = join_all((0..2000).map(async |index| {
        sleep(SECOND / 200 * index).await;
        let call = (provider.clone().oneshot(())).map(|it| it.map_err(|_| Error::throttled("429")));
        model.run(call).await.err().map(|error| error.kind())
    }));
    let kinds = kinds.await;
    let count = |kind| kinds.iter().filter(|&&it| it == Some(kind)).count();

    let quota = tile(&registry).await["quota"].take();
    assert_eq!(quota["throttled"], count(ErrorKind::Failure));
    assert_eq!(quota["refused"], count(ErrorKind::RateLimited));
    let found = |name| {
        sample(
            &registry,
            &format!(r#"hystrix_{name}{{command="model",limit="found"}}"#),
        )
    };
    assert_eq!(
        quota["refused"].as_f64(),
        Some(found("calls_rate_limited_total"))
    );
    let rate = found("rate_limit_calls_per_second");
    assert!(
        (40.0..60.0).contains(&rate) && quota["rate"] == rate,
        "{rate} {quota}"
    );
}
