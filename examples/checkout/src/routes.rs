//! The public routes and their middleware.

use std::sync::Arc;

use axum::{
    Router,
    http::{Request, header::AUTHORIZATION},
    routing::{get, post, put},
};
use tower::ServiceBuilder;
use tower_http::{
    ServiceBuilderExt,
    catch_panic::CatchPanicLayer,
    request_id::MakeRequestUuid,
    trace::{DefaultOnFailure, TraceLayer},
};
use tower_hystrix::{HttpServerLayer, Priority, Registry, by_method_and_route};
use tracing::{Level, Span};

use crate::{Shop, customers, orders, products};

/// Each method of a route has a command of its own, such as `api#PUT/orders/{id}`. So buyers can
/// still look at their orders while none can be paid for.
pub fn routes(registry: &Registry, shop: Arc<Shop>) -> Router {
    let guard = HttpServerLayer::new(registry.keyed("api", by_method_and_route))
        .priority(priority)
        .exempt("/ready");

    // By default each 5xx is a line at ERROR. The commands sum up an outage in a few.
    let trace = TraceLayer::new_for_http()
        .make_span_with(span)
        .on_failure(DefaultOnFailure::new().level(Level::DEBUG));

    let middleware = ServiceBuilder::new()
        .sensitive_request_headers([AUTHORIZATION].into())
        .set_x_request_id(MakeRequestUuid)
        .layer(trace)
        .propagate_x_request_id()
        .layer(guard)
        .layer(CatchPanicLayer::new());

    Router::new()
        .route("/products/{id}", get(products::show))
        .route("/suggestions", get(products::suggest))
        .route("/customers", post(customers::sign_up))
        .route("/sessions", post(customers::sign_in))
        .route("/orders/{id}", put(orders::place).get(orders::show))
        // It follows no circuit: the other instances have the same dependencies.
        .route("/ready", get(async || "ready"))
        .layer(middleware)
        .with_state(shop)
}

/// All routes share the database, so this decides whose queries it refuses when it is full.
fn priority<B>(request: &Request<B>) -> Priority {
    match request.uri().path() {
        path if path.starts_with("/orders/") => Priority::Critical,
        "/suggestions" => Priority::Sheddable,
        _ => Priority::Normal,
    }
}

fn span<B>(request: &Request<B>) -> Span {
    let (method, path) = (request.method(), request.uri().path());
    let id = request.headers().get("x-request-id");
    tracing::info_span!("request", %method, path, id = id.map(tracing::field::debug))
}
