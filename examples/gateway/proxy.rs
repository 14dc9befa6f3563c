//! The part to copy: a client under a command and a fallback, and the handler that uses it.

use std::{net::SocketAddr, time::Duration};

use axum::{
    Router,
    extract::{ConnectInfo, Request},
    http::{HeaderName, Response, StatusCode, header},
    response::IntoResponse,
};
use reqwest::{ClientBuilder, Url, redirect};
use tower::{BoxError, ServiceExt};
use tower_hystrix::{
    Body, CallContext, Command, Error, ErrorKind, FailedResponse, FallbackLayer, ReqwestLayer,
};

use crate::forwarding;

const SOON: Option<Duration> = Some(Duration::from_secs(1));

/// `upstream` has the command's key as its host, which stands for any of its replicas. The router
/// must be served with `into_make_service_with_connect_info::<SocketAddr>`.
pub fn router(command: &Command, upstream: Url, tenant_header: Option<HeaderName>) -> Router {
    let guard = command.layer().fallback(FallbackLayer::with(unavailable));
    let configure = |client: ClientBuilder| client.redirect(redirect::Policy::none());
    let client = ReqwestLayer::new(guard).balance(command, configure);

    let handler = async move |ConnectInfo(caller): ConnectInfo<SocketAddr>, request: Request| {
        let context = match tenant_header.and_then(|name| request.headers().get(name)) {
            Some(tenant) => CallContext::current().with_tenant(tenant),
            None => CallContext::current(),
        };
        let request = forwarding::request(request, caller.ip(), upstream.clone())?;
        let own_host = request.headers().get(forwarding::FORWARDED_HOST).cloned();
        let response = match context.run(client.oneshot(request)).await {
            // A command that only observes has no fallback.
            Err(error) if error.kind() == ErrorKind::Failure => {
                return Ok(StatusCode::BAD_GATEWAY.into_response());
            }
            result => result?,
        };
        Ok::<_, Error>(forwarding::response(response, &upstream, own_host))
    };
    Router::new().fallback(handler)
}

/// Some clients repeat a request by themselves after a 503 with `Retry-After`. So that is the answer
/// only if the request was not sent, or the upstream itself gave it.
fn unavailable(error: Error) -> Result<Response<Body>, BoxError> {
    const UNAVAILABLE: StatusCode = StatusCode::SERVICE_UNAVAILABLE;
    let upstreams_status = error.find_source().map(FailedResponse::status);
    let (cause, status, delay) = match error.kind() {
        ErrorKind::ShortCircuited => ("short-circuited", UNAVAILABLE, error.retry_after().or(SOON)),
        ErrorKind::Timeout => ("timeout", StatusCode::GATEWAY_TIMEOUT, None),
        ErrorKind::Failure if upstreams_status == Some(UNAVAILABLE) => {
            ("failure", UNAVAILABLE, error.retry_after())
        }
        ErrorKind::Failure => ("failure", StatusCode::BAD_GATEWAY, None),
        _ => ("rejected", UNAVAILABLE, error.retry_after().or(SOON)),
    };
    let mut response = Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, "text/plain")
        .header("x-fallback", cause);
    if let Some(delay) = delay {
        let seconds = delay.as_secs_f64().ceil().max(1.0) as u64;
        response = response.header(header::RETRY_AFTER, seconds);
    }
    Ok(response.body("The upstream is unavailable.\n".into())?)
}
