//! The `hystrix.stream` endpoint.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, Weak},
};

use axum::{
    body::Body,
    extract::State,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream,
};
use http::{
    HeaderName, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, PRAGMA},
};
use tokio::time::sleep_until;

use super::{
    latest::Latest,
    messages,
    seats::{Seat, Seats},
};
use crate::{
    registry::Registry,
    settings::table,
    support::{Nanos, Timestamp, sync::lock},
};

const PING: Bytes = Bytes::from_static(b"ping: \n\n");
const PING_INTERVAL: Nanos = Nanos::from_millis(500);

const HEADERS: [(HeaderName, &str); 4] = [
    (CONTENT_TYPE, "text/event-stream;charset=UTF-8"),
    (
        CACHE_CONTROL,
        "no-cache, no-store, max-age=0, must-revalidate",
    ),
    (PRAGMA, "no-cache"),
    // Without this header, nginx would buffer the messages.
    (HeaderName::from_static("x-accel-buffering"), "no"),
];

pub(super) struct Feed {
    registry: Registry,
    seats: Seats,
    /// The readers own it, so nothing is kept once the last has left.
    ticks: Mutex<Weak<Latest<Bytes>>>,
    shutdown: Shared<BoxFuture<'static, ()>>,
}

impl Feed {
    pub(super) fn new(registry: Registry, shutdown: impl Future + Send + 'static) -> Self {
        Self {
            registry,
            seats: Seats::default(),
            ticks: Mutex::default(),
            shutdown: shutdown.map(drop).boxed().shared(),
        }
    }

    fn ticks(&self) -> Arc<Latest<Bytes>> {
        let mut shared = lock(&self.ticks);
        shared.upgrade().unwrap_or_else(|| {
            let ticks = Arc::new(Latest::new(self.registry.clone(), messages::render));
            *shared = Arc::downgrade(&ticks);
            ticks
        })
    }
}

/// For a HEAD, axum drops the body unread, and the seat with it.
pub(super) async fn answer(State(feed): State<Arc<Feed>>) -> Response {
    let refuse = |why: String| (StatusCode::SERVICE_UNAVAILABLE, why).into_response();
    if feed.shutdown.clone().now_or_never().is_some() {
        return refuse("Service has been shut down.".into());
    }
    let properties = feed.registry.properties();
    let limit = properties.stream.value(&table::STREAM_MAX_CONNECTIONS);
    let Some(seat) = feed.seats.take(limit) else {
        return refuse(format!("MaxConcurrentConnections reached: {limit}"));
    };
    let now = Timestamp::now();
    let reader = StreamClient {
        seat,
        ticks: feed.ticks(),
        ping_due: now,
        last_tick: now,
    };
    let chunks = stream::unfold(reader, StreamClient::next).take_until(feed.shutdown.clone());
    (HEADERS, Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response()
}

/// Runs only when its client wants more, so a slow one misses ticks and nothing piles up.
struct StreamClient {
    seat: Seat,
    ticks: Arc<Latest<Bytes>>,
    ping_due: Timestamp,
    last_tick: Timestamp,
}

impl StreamClient {
    async fn next(mut self) -> Option<(Bytes, Self)> {
        loop {
            let tick_due = self.ticks.due_after(self.last_tick);
            sleep_until(self.ping_due.min(tick_due).to_instant()).await;
            if !self.seat.renew() {
                return None;
            }
            if self.ping_due <= tick_due {
                self.ping_due = Timestamp::now() + PING_INTERVAL;
                return Some((PING, self));
            }
            let tick = self.ticks.get().await?;
            self.last_tick = tick.made;
            if !tick.value.is_empty() {
                return Some((tick.value.clone(), self));
            }
        }
    }
}
