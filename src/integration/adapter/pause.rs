//! How long a body may send nothing.

use std::{
    io,
    task::{Context, Poll, ready},
    time::Duration,
};

use http::{HeaderMap, header::CONTENT_TYPE};

use super::{Options, wakeup::Wakeup};
use crate::{
    context::{Deadline, Transfer},
    error::{Error, Knob, Reason},
    judge::Ending,
    support::{Nanos, Timestamp},
};

const DEFAULT_LIMIT: Nanos = Nanos::from_millis(30_000);

/// How the media types begin whose bodies carry messages as they come up.
const MESSAGE_STREAMS: [&str; 9] = [
    "application/grpc",
    "application/connect+",
    "text/event-stream",
    "application/x-ndjson",
    "application/ndjson",
    "application/jsonl",
    "application/json-seq",
    "application/stream+json",
    "multipart/x-mixed-replace",
];

pub(crate) fn media_type_starts_with(headers: &HeaderMap, starts: &[&str]) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|media_type| {
        starts.iter().any(|start| {
            let found = media_type.as_bytes().get(..start.len());
            found.is_some_and(|found| found.eq_ignore_ascii_case(start.as_bytes()))
        })
    })
}

/// Whether the body that goes with `headers` is of a kind in which silence is no sign of trouble.
pub(crate) fn is_message_stream(headers: &HeaderMap) -> bool {
    media_type_starts_with(headers, &MESSAGE_STREAMS)
}

impl Options {
    /// How long a body of the running call may pause. `None` is for any time.
    pub(super) fn max_pause(&self, may_stay_quiet: bool) -> Option<Nanos> {
        let timeout = Deadline::current().timeout.finite().unwrap_or_default();
        let default = (!may_stay_quiet).then(|| timeout.max(DEFAULT_LIMIT));
        self.idle_timeout.map(Nanos::from).or(default)
    }
}

/// Gives the call's error once it has waited `limit` for more of its caller's `upload`.
pub(super) fn poll_stalled_upload(
    upload: &Transfer,
    limit: Nanos,
    wakeup: &mut Wakeup,
    cx: &mut Context<'_>,
) -> Poll<Error> {
    let Some(since) = upload.waiting_for_caller_since() else {
        // Another task may read the body, and begin a wait without waking this one.
        if upload.is_uploading() {
            let _never_yet = wakeup.poll_until(Timestamp::now() + limit, cx);
        }
        return Poll::Pending;
    };
    ready!(wakeup.poll_pause(since + limit, cx));
    let (after, knob) = (limit.into(), Knob::Code("idle_timeout"));
    let reason = Reason::StalledUpload { after, knob };
    Poll::Ready(Error::of(Ending::UploadFailed, reason))
}

pub(super) fn stalled_response(limit: Nanos) -> io::Error {
    let message = format!(
        "the response body sent nothing for {:?}; raise the adapter's `idle_timeout` to allow longer",
        Duration::from(limit),
    );
    // reqwest's `is_timeout` looks for this kind.
    io::Error::new(io::ErrorKind::TimedOut, message)
}
