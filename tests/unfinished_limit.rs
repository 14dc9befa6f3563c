//! The limit on work that has no caller is for the whole process, so this target has one test.
#![cfg(feature = "axum")]

use std::{future::pending, sync::Arc, time::Duration};

use axum::{Router, routing::any};
use http::Request;
use tower::ServiceExt;
use tower_hystrix::*;

#[tokio::test(start_paused = true)]
async fn with_no_bulkhead_at_most_10_000_go_on() {
    let alive = Arc::new(());
    let held = Arc::downgrade(&alive);
    let handler = move || {
        let held = held.upgrade();
        async move { (pending::<()>().await, drop(held)).0 }
    };
    let layer = HttpServerLayer::new(TimeoutLayer::new(Duration::from_millis(1)));
    let app = Router::new().route("/", any(handler)).layer(layer);
    for _ in 0..10_100 {
        assert_eq!(
            app.clone()
                .oneshot(Request::post("/").body(Body::empty()).unwrap())
                .await
                .unwrap()
                .status(),
            504
        );
    }
    assert_eq!(Arc::strong_count(&alive) - 1, 10_000);
}
