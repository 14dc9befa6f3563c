//! What each adapter allocates for a request. The allocator counts for the whole
//! process, so this target has one test.
#![cfg(all(feature = "axum", feature = "reqwest", feature = "tonic"))]

#[path = "../benches/support/adapters.rs"]
mod adapters;

use std::{alloc::System, collections::HashMap};

use axum::{Router, routing::any};
use http::{Method, Request};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::ServiceExt;
use tower_hystrix::{Body, HttpServerLayer, Registry};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[test]
fn each_adapter_adds_no_more_than_its_allocations() {
    const REQUESTS: u64 = 200;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    // On a real clock, an adaptive command has calls yield once the machine has held some up.
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let mut allocations = HashMap::new();
    for (name, mut run) in adapters::cases(&runtime) {
        run(REQUESTS);
        let region = Region::new(ALLOCATOR);
        run(REQUESTS);
        let change = region.change();
        allocations.insert(
            name,
            (change.allocations + change.reallocations) as u64 / REQUESTS,
        );
    }
    for (name, bare, added) in [
        ("axum, a command", "axum, a layer that does nothing", 2),
        ("axum, keyed by route", "axum, a layer that does nothing", 3),
        ("reqwest, a command", "reqwest", 9),
        ("tonic, a command", "tonic", 4),
        ("hyper, a command", "hyper", 2),
        #[cfg(feature = "reqwest-middleware")]
        ("middleware, a command", "middleware", 10),
    ] {
        assert!(
            allocations[name] <= allocations[bare] + added,
            "{name}: {allocations:#?}"
        );
    }

    // A handler that would be left to finish needs a box of its own.
    let [read, write] = [Method::GET, Method::POST].map(|it| runtime.block_on(allocations_of(it)));
    assert_eq!(write, read + 1);
}

/// For each request to a handler that waits once.
async fn allocations_of(method: Method) -> usize {
    const REQUESTS: usize = 200;
    let app = Router::new()
        .route("/", any(tokio::task::yield_now))
        .layer(HttpServerLayer::new(Registry::new().command("api")));
    let region = Region::new(ALLOCATOR);
    for _ in 0..REQUESTS {
        let request = Request::builder().method(&method).body(Body::empty());
        let response = app.clone().oneshot(request.unwrap()).await;
        assert_eq!(response.unwrap().status(), 200);
    }
    region.change().allocations / REQUESTS
}
