use axum::{Router, routing::get};
use http::Request;
use tower::ServiceExt;

use super::*;

fn app(registry: &Registry) -> Router {
    Router::new()
        .route(
            "/orders",
            get(|| answer_after(5)).post(|| answer_after(1500)),
        )
        .route("/reports/{name}", get(|| answer_after(4000)))
        .layer(HttpServerLayer::new(
            registry.keyed("api", by_method_and_route),
        ))
}

async fn status(app: &Router, method: &str, path: &str) -> u16 {
    let request = Request::builder()
        .method(method)
        .uri(path)
        .body(Body::empty());
    app.clone()
        .oneshot(request.unwrap())
        .await
        .unwrap()
        .status()
        .as_u16()
}

async fn statuses(app: &Router) -> [u16; 4] {
    [
        status(app, "GET", "/orders").await,
        status(app, "POST", "/orders").await,
        status(app, "GET", "/reports/sales").await,
        status(app, "HEAD", "/reports/stock").await,
    ]
}

#[tokio::test(start_paused = true)]
async fn a_service_is_observed_and_then_enforced_with_no_request_lost() {
    assert_eq!(
        statuses(&app(&Registry::adaptive())).await,
        [200, 504, 504, 504]
    );

    let registry = Registry::adaptive();
    registry.observe_only(true);
    let app = app(&registry);
    assert_eq!(statuses(&app).await, [200; 4]);
    load(&registry, &registry.snapshot().suggested_properties());
    registry.observe_only(false);
    assert_eq!(statuses(&app).await, [200; 4]);
    assert_eq!(registry.snapshot().suggested_properties(), "");
}

#[tokio::test(start_paused = true)]
async fn a_client_cannot_make_up_keys() {
    let registry = Registry::adaptive();
    let app = app(&registry);
    for method in ["GET", "HEAD", "POST", "get", "MADE-UP", "OPTIONS"] {
        status(&app, method, "/orders").await;
        status(&app, method, &format!("/{method}")).await;
    }
    let keys = Vec::from_iter(
        registry
            .snapshot()
            .commands
            .iter()
            .map(|it| it.key.to_string()),
    );
    assert_eq!(
        keys,
        [
            "api#GET/orders",
            "api#OTHER/orders",
            "api#POST/orders",
            "api#unknown"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn keys_need_no_quotes_in_properties_or_yaml() {
    const TIMEOUT: &str = "execution.isolation.thread.timeoutInMilliseconds";
    let properties = format!("hystrix.command.api#GET/reports/{{name}}.{TIMEOUT}=5000");
    let yaml =
        format!("hystrix:\n  command:\n    api#GET/reports/{{name}}:\n      {TIMEOUT}: 5000");
    for (format, text) in [
        (ConfigFormat::Properties, properties),
        (ConfigFormat::Yaml, yaml),
    ] {
        let registry = Registry::adaptive();
        registry
            .load(&Config::new().text("test", format, text))
            .unwrap();
        assert_eq!(statuses(&app(&registry)).await, [200, 504, 200, 200]);
    }
}
