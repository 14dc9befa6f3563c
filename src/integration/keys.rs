//! Key functions for [`Registry::keyed`](crate::Registry::keyed).

use http::{Request, header::HOST, uri::Authority};

use super::Body;
#[cfg(feature = "axum")]
use super::route_key::RouteKey;

/// The key of all requests that have none, so that a caller cannot make up keys with them.
pub(super) const UNKNOWN: &str = "unknown";

/// Keys a request by the axum route that it matched, such as `/users/{id}`.
///
/// A route's methods share its key, and requests that matched no route share `unknown`, so a client
/// cannot add keys. The adapter must be added with the router's `layer` or `route_layer`: around a
/// whole router, nothing has been matched yet.
///
/// ```
/// use axum::{Router, routing::get};
/// use tower_hystrix::{HttpServerLayer, Registry, by_route};
///
/// let app: Router = Router::new()
///     .route("/users/{id}", get(async || "ann"))
///     .layer(HttpServerLayer::new(Registry::adaptive().keyed("api", by_route)));
/// ```
#[cfg(feature = "axum")]
pub fn by_route(request: &Request<Body>) -> RouteKey {
    RouteKey::new(request.extensions().get().cloned())
}

/// Keys a request by its method and the axum route that it matched, such as `POST/orders` or
/// `GET/orders/{id}`. With no space in it, a key needs no quoting in a configuration file.
///
/// `HEAD` counts as `GET`, whose handler serves it. Methods other than those, `POST`, `PUT`, `PATCH`
/// and `DELETE` count as `OTHER`, and requests that matched no route share `unknown`. So a client
/// cannot make up keys. Add the adapter as for [`by_route`].
///
/// ```
/// use std::time::Duration;
/// use axum::{Router, routing::get};
/// use tower_hystrix::{HttpServerLayer, Registry, by_method_and_route};
///
/// let registry = Registry::adaptive();
/// registry.command_with("api#POST/orders", |it| it.timeout(Duration::from_secs(5)))?;
/// let app: Router = Router::new()
///     .route("/orders", get(async || "all").post(async || "placed"))
///     .layer(HttpServerLayer::new(registry.keyed("api", by_method_and_route)));
/// # Ok::<_, tower::BoxError>(())
/// ```
#[cfg(feature = "axum")]
pub fn by_method_and_route(request: &Request<Body>) -> impl std::fmt::Display + use<> {
    super::route_key::MethodAndRoute::new(request.method(), request.extensions().get().cloned())
}

/// Keys a gRPC call by its method, such as `grpc.health.v1.Health/Check`.
///
/// Paths that cannot be a method share `unknown`. A server's clients can still make up methods, up
/// to the keyed layer's cap.
#[cfg(feature = "tonic")]
pub fn by_grpc_method(request: &Request<Body>) -> String {
    let is_name = |name: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.');
        !name.is_empty() && name.bytes().all(is_allowed)
    };
    let mut names = request.uri().path().rsplit('/');
    match (names.next(), names.next()) {
        (Some(method), Some(service)) if is_name(service) && is_name(method) => {
            [service, "/", method].concat()
        }
        _ => UNKNOWN.to_owned(),
    }
}

/// Keys a request by its host, in lower case and with any port but the scheme's own, such as
/// `example.com` or `10.0.0.7:8080`.
///
/// It is the URL's host or, on a server, the `Host` header. A server's clients can make those up,
/// up to the keyed layer's cap.
pub fn by_host(request: &Request<Body>) -> String {
    let uri = request.uri();
    let from_header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
    let Some(authority) = uri.authority().cloned().or_else(from_header) else {
        return UNKNOWN.to_owned();
    };
    let host = authority.host().to_ascii_lowercase();
    match (uri.scheme_str(), authority.port_u16()) {
        (_, None) | (Some("http"), Some(80)) | (Some("https"), Some(443)) => host,
        (_, Some(port)) => format!("{host}:{port}"),
    }
}
