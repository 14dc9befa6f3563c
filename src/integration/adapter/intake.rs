//! Reads a small request body before its call is admitted. A slow caller then holds no permit, and
//! a fallback or a retry can have the body too.

use std::{future::poll_fn, time::Duration};

use http::{Request, header::EXPECT};
use http_body::Body as _;
use tokio::time::timeout_at;

use super::Side;
use crate::{
    context::Deadline,
    integration::body::Body,
    support::{Nanos, Timestamp},
};

const MAX_BYTES: usize = 64 << 10;
/// How long a body of known length may pause. After that it is an upload like any other.
const MAX_PAUSE: Nanos = Nanos::from_millis(1000);
/// How long a server waits for the end of a body of unknown length. Every gRPC request has such a
/// body.
const MAX_UNSIZED_WAIT: Nanos = Nanos::from_millis(25);

/// True for `Expect: 100-continue`. Reading the body would tell the client to send it, before the
/// call has been admitted.
pub(super) fn awaits_invitation(request: &Request<Body>) -> bool {
    request.headers().contains_key(EXPECT)
}

pub(super) fn is_worth_waiting(body: &Body, side: Side) -> bool {
    let length = body.size_hint().exact();
    body.is_live() && length.map_or(side == Side::Server, |length| length <= MAX_BYTES as u64)
}

/// Reads as much of a small body as comes in time. If it stopped because the body went quiet, it
/// returns when that happened.
pub(super) async fn read(body: &mut Body, idle_timeout: Option<Duration>) -> Option<Timestamp> {
    let max_pause = idle_timeout.map_or(MAX_PAUSE, |it| MAX_PAUSE.min(it.into()));
    let (began, is_sized) = (Timestamp::now(), body.size_hint().exact().is_some());
    while body.may_read_ahead(MAX_BYTES) {
        let now = Timestamp::now();
        let patience = if is_sized {
            now + max_pause
        } else {
            began + MAX_UNSIZED_WAIT
        };
        let until = patience.min(Deadline::current().at).to_instant();
        match timeout_at(until, poll_fn(|cx| body.poll_more_or_keep_error(cx))).await {
            Ok(true) => {}
            Ok(false) => break,
            Err(_) => return Some(now),
        }
    }
    None
}
