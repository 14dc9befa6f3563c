//! A command in a reqwest-middleware chain, under reqwest-retry: the breaker counts each attempt,
//! and an open circuit ends the retries.
//!
//! `cargo run --features full --example reqwest_middleware`

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use reqwest_middleware::ClientBuilder;
use reqwest_retry::{RetryError, RetryTransientMiddleware, policies::ExponentialBackoff};
use tokio::net::TcpListener;
use tower::BoxError;
use tower_hystrix::{Registry, ReqwestMiddleware};

static ATTEMPTS: AtomicU32 = AtomicU32::new(0);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/stock", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().route("/stock", get(stock))).into_future());

    let command =
        Registry::new().command_with("stock", |stock| stock.request_volume_threshold(6))?;
    let backoff = ExponentialBackoff::builder()
        .retry_bounds(Duration::from_millis(10), Duration::from_millis(50))
        .build_with_max_retries(2);
    let client = ClientBuilder::new(reqwest::Client::builder().no_proxy().build()?)
        .with(RetryTransientMiddleware::new_with_policy(backoff))
        .with(ReqwestMiddleware::new(command))
        .build();

    for call in 1..=4 {
        let outcome = match client.get(&url).send().await {
            Ok(response) => response.status().to_string(),
            Err(error) => why(&error),
        };
        println!(
            "call {call}, {} attempts in all: {outcome}",
            ATTEMPTS.load(Relaxed)
        );
    }
    Ok(())
}

/// reqwest-retry wraps the last attempt's error in one of its own.
fn why(error: &reqwest_middleware::Error) -> String {
    let reqwest_middleware::Error::Middleware(wrapped) = error else {
        return error.to_string();
    };
    match wrapped.downcast_ref() {
        Some(RetryError::Error(err) | RetryError::WithRetries { err, .. }) => format!("{err:#}"),
        None => error.to_string(),
    }
}

/// It answers its second request, and no other.
async fn stock() -> StatusCode {
    match ATTEMPTS.fetch_add(1, Relaxed) {
        1 => StatusCode::OK,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}
