//! The part to copy: a client under a command and a fallback, and the handler that uses it.

use axum::{
    Router,
    extract::Request,
    http::{Response, StatusCode},
};
use reqwest::{Client, Url, redirect};
use tower::{BoxError, Layer, ServiceExt};
use tower_hystrix::{Body, Command, Error, ErrorKind, FallbackLayer, ReqwestLayer};

use crate::forwarding;

pub fn router(command: &Command, upstream: Url) -> Result<Router, BoxError> {
    let client = Client::builder()
        .redirect(redirect::Policy::none())
        .no_proxy()
        .build()?;

    let guard = command.layer().fallback(FallbackLayer::with(unavailable));
    let client = ReqwestLayer::new(guard).layer(client);

    Ok(Router::new().fallback(async move |request: Request| {
        let response = client
            .oneshot(forwarding::request(request, upstream)?)
            .await?;
        Ok::<_, Error>(forwarding::response(response))
    }))
}

fn unavailable(error: Error) -> Result<Response<Body>, BoxError> {
    let cause = match error.kind() {
        ErrorKind::Timeout => "timeout",
        ErrorKind::ShortCircuited => "short-circuited",
        ErrorKind::SemaphoreRejected | ErrorKind::ThreadPoolRejected => "rejected",
        _ => "failure",
    };
    Ok(Response::builder()
        .status(StatusCode::SERVICE_UNAVAILABLE)
        .header("x-fallback", cause)
        .body("The upstream is unavailable.\n".into())?)
}
