//! A scripted HTTP upstream.

use std::{
    future::pending,
    io,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    extract::{Path, Query, Request, State},
    middleware::map_request,
    response::IntoResponse,
    routing::any,
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode};

use super::{
    bodies::pattern,
    servers::{Server, serve},
    waiting::Signal,
};

/// What an upstream has seen, and what it waits for.
#[derive(Clone, Default)]
pub struct Script {
    pub seen: Arc<Mutex<Vec<HeaderMap>>>,
    /// Raised by a handler that is about to wait.
    pub arrived: Signal,
    /// Raised when a hung handler is dropped.
    pub dropped: Signal,
    pub go_on: Signal,
}

impl Script {
    pub fn hits(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    pub fn last_header(&self, name: &str) -> Option<String> {
        let seen = self.seen.lock().unwrap();
        Some(seen.last()?.get(name)?.to_str().unwrap().to_owned())
    }

    pub async fn hang<T>(&self) -> T {
        let _dropped = self.dropped.on_drop();
        self.arrived.raise();
        pending().await
    }

    pub async fn hold(&self) {
        self.arrived.raise();
        self.go_on.wait().await;
    }

    /// `first`, and then `rest` once the test says so.
    fn in_two_parts(self, rest: io::Result<&'static str>) -> axum::body::Body {
        let rest = stream::once(async move {
            self.go_on.wait().await;
            rest
        });
        axum::body::Body::from_stream(stream::iter([Ok("first ")]).chain(rest))
    }

    pub fn router(&self) -> Router {
        type Pairs = Query<Vec<(String, String)>>;
        let headers = |pairs: Pairs| axum::response::AppendHeaders(pairs.0);
        let seen = self.seen.clone();
        Router::new()
            .route(
                "/hit",
                any(async |State(it): State<Self>| format!("hit {}", it.hits())),
            )
            .route(
                "/hang",
                any(async |State(it): State<Self>| it.hang::<()>().await),
            )
            .route("/echo", any(async |body: Bytes| body))
            .route(
                "/redirect",
                any(async || axum::response::Redirect::temporary("/echo")),
            )
            .route(
                "/status/{code}",
                any(async move |Path(code): Path<u16>, pairs: Pairs| {
                    (
                        StatusCode::from_u16(code).unwrap(),
                        headers(pairs),
                        "the upstream's words",
                    )
                }),
            )
            .route(
                "/held/{code}",
                any(async |State(it): State<Self>, Path(code): Path<u16>| {
                    it.hold().await;
                    (StatusCode::from_u16(code).unwrap(), "held")
                }),
            )
            .route(
                "/parts",
                any(async move |State(it): State<Self>, pairs: Pairs| {
                    (headers(pairs), it.in_two_parts(Ok("second")))
                }),
            )
            .route(
                "/cut",
                any(async |State(it): State<Self>| it.in_two_parts(Err(io::Error::other("cut")))),
            )
            .route(
                "/bytes/{code}/{length}",
                any(async |Path((code, length)): Path<(u16, usize)>| {
                    let bytes = Bytes::from(pattern(length));
                    let chunks = (0..length)
                        .step_by(1 << 16)
                        .map(move |at| io::Result::Ok(bytes.slice(at..length.min(at + (1 << 16)))));
                    let body = axum::body::Body::from_stream(stream::iter(chunks));
                    (StatusCode::from_u16(code).unwrap(), body).into_response()
                }),
            )
            .layer(map_request(move |request: Request| {
                seen.lock().unwrap().push(request.headers().clone());
                std::future::ready(request)
            }))
            .with_state(self.clone())
    }
}

pub async fn upstream() -> (Server, Script) {
    let script = Script::default();
    (serve(script.router()).await, script)
}
