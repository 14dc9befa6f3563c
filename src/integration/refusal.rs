//! What a server tells its caller about an error.

use std::time::Duration;

use tower::load_shed::error::Overloaded;

use crate::{error::Error, judge::ErrorKind};

/// An error without its text, which may name hosts, settings or data that a caller must not see.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    CircuitOpen { retry_after: Option<Duration> },
    Overloaded,
    TimedOut,
    StalledUpload,
    BadRequest,
    Failed,
}

impl Refusal {
    /// For a server, where the error would otherwise be lost.
    pub(super) fn logged(error: &Error) -> Self {
        let refusal = Self::of(error);
        match refusal {
            Self::Failed => tracing::warn!(%error, "answered with an internal error"),
            _ => tracing::debug!(%error, "refused a request"),
        }
        refusal
    }

    pub(super) fn of(error: &Error) -> Self {
        // A command reports the refusal of one nested in it as a plain failure.
        let mut cause = error;
        while let (ErrorKind::Failure, Some(inner)) = (cause.kind(), cause.find_source()) {
            cause = inner;
        }
        match cause.kind() {
            ErrorKind::ShortCircuited => Self::CircuitOpen {
                retry_after: cause.retry_after(),
            },
            ErrorKind::SemaphoreRejected
            | ErrorKind::ThreadPoolRejected
            | ErrorKind::FallbackRejected => Self::Overloaded,
            ErrorKind::Timeout => Self::TimedOut,
            ErrorKind::BadRequest if cause.is_stalled_upload() => Self::StalledUpload,
            ErrorKind::BadRequest => Self::BadRequest,
            ErrorKind::Failure if cause.find_source::<Overloaded>().is_some() => Self::Overloaded,
            ErrorKind::Failure => Self::Failed,
        }
    }

    pub(super) fn message(self) -> &'static str {
        match self {
            Self::CircuitOpen { .. } => "the circuit is open",
            Self::Overloaded => "too many requests are running",
            Self::TimedOut => "the request timed out",
            Self::StalledUpload => "the request body stalled",
            Self::BadRequest => "bad request",
            Self::Failed => "internal error",
        }
    }
}
