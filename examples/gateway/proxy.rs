//! The part to copy: a client under a command and a fallback, and the handler that uses it.

use std::net::SocketAddr;

use axum::{
    Router,
    extract::{ConnectInfo, Request},
    http::{Response, StatusCode, header},
};
use reqwest::{Client, Url, redirect};
use tower::{BoxError, Layer, ServiceExt};
use tower_hystrix::{Body, Command, Error, ErrorKind, FallbackLayer, ReqwestLayer};

use crate::forwarding;

/// It must be served with `into_make_service_with_connect_info::<SocketAddr>`.
pub fn router(command: &Command, upstream: Url) -> Result<Router, BoxError> {
    let client = Client::builder()
        .redirect(redirect::Policy::none())
        .no_proxy()
        .build()?;

    let guard = command.layer().fallback(FallbackLayer::with(unavailable));
    let client = ReqwestLayer::new(guard).layer(client);

    let handler = async move |ConnectInfo(caller): ConnectInfo<SocketAddr>, request: Request| {
        let request = forwarding::request(request, caller.ip(), upstream.clone())?;
        let own_host = request.headers().get(forwarding::FORWARDED_HOST).cloned();
        let response = client.oneshot(request).await?;
        Ok::<_, Error>(forwarding::response(response, &upstream, own_host))
    };
    Ok(Router::new().fallback(handler))
}

fn unavailable(error: Error) -> Result<Response<Body>, BoxError> {
    let cause = match error.kind() {
        ErrorKind::Timeout => "timeout",
        ErrorKind::ShortCircuited => "short-circuited",
        ErrorKind::SemaphoreRejected | ErrorKind::ThreadPoolRejected => "rejected",
        _ => "failure",
    };
    let delay = error.retry_after().unwrap_or_default();
    let seconds = delay.as_secs_f64().ceil().max(1.0) as u64;
    Ok(Response::builder()
        .status(StatusCode::SERVICE_UNAVAILABLE)
        .header(header::CONTENT_TYPE, "text/plain")
        .header(header::RETRY_AFTER, seconds)
        .header("x-fallback", cause)
        .body("The upstream is unavailable.\n".into())?)
}
