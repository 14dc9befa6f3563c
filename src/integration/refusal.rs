//! What a server tells its caller about an error.

use std::{error::Error as _, iter::successors, sync::Mutex, time::Duration};

use tower::load_shed::error::Overloaded;

use crate::{
    error::Error,
    judge::{Ending, ErrorKind},
    metrics::{Receipt, cause_of},
    support::{Nanos, Timestamp, sync::lock},
};

const TARGET: &str = "tower_hystrix::call";
const BETWEEN_WARNINGS: Nanos = Nanos::from_millis(10_000);

/// An error without its text, which may name hosts, settings or data that a caller must not see.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    CircuitOpen {
        retry_after: Option<Duration>,
    },
    Overloaded,
    /// The caller is over a rate limit of the server's own stack.
    RateLimited {
        retry_after: Duration,
    },
    TimedOut,
    StalledUpload,
    BadRequest,
    Failed,
}

impl Refusal {
    /// Like `of`, and logs the error. A server sends none of its text, so it would otherwise be
    /// lost.
    pub(super) fn logged(error: &Error) -> Self {
        let refusal = Self::of(error);
        let (answer, cause) = (refusal.message(), || cause_of(error, ""));
        tracing::debug!(target: TARGET, answer, cause = cause(), "answered with an error");
        // A command logs summaries of its own errors, so only the others need a warning.
        if matches!(refusal, Self::Failed)
            && !Receipt::is_on(error)
            && let Some(count) = count_if_warning_is_due()
        {
            tracing::warn!(target: TARGET, count, cause = cause(), "answered with an internal error");
        }
        refusal
    }

    /// Like `logged`, for the error of a server's own stack. Only its rate limit is the caller's: one
    /// that a handler meets is a dependency's, and the caller may have sent very little.
    pub(super) fn by_stack(error: &Error) -> Self {
        let refusal = Self::logged(error);
        match unsent(error).filter(|it| it.kind() == ErrorKind::RateLimited) {
            Some(limited) => Self::RateLimited {
                retry_after: limited.retry_after().unwrap_or_default(),
            },
            None => refusal,
        }
    }

    /// Whether a layer of the server's stack refused the call, so that its handler never began.
    pub(super) fn is_stacks_own(error: &Error) -> bool {
        unsent(error).is_some() || error.find_source::<Overloaded>().is_some()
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
            | ErrorKind::RateLimited
            | ErrorKind::FallbackRejected => Self::Overloaded,
            ErrorKind::Timeout => Self::TimedOut,
            ErrorKind::BadRequest if cause.is_stalled_upload() => Self::StalledUpload,
            ErrorKind::BadRequest => Self::BadRequest,
            ErrorKind::Failure if cause.find_source::<Overloaded>().is_some() => Self::Overloaded,
            ErrorKind::Failure if matches!(cause.ending(), Ending::Pushback { .. }) => {
                Self::Overloaded
            }
            ErrorKind::Failure => Self::Failed,
        }
    }

    pub(super) fn message(self) -> &'static str {
        match self {
            Self::CircuitOpen { .. } => "the circuit is open",
            Self::Overloaded => "too many requests are running",
            Self::RateLimited { .. } => "too many requests have been sent",
            Self::TimedOut => "the request timed out",
            Self::StalledUpload => "the request body stalled",
            Self::BadRequest => "bad request",
            Self::Failed => "internal error",
        }
    }
}

/// The refusal that `error` is. Each command in a stack wraps that of the one inside it.
fn unsent(error: &Error) -> Option<&Error> {
    successors(Some(error), |&it| it.source()?.downcast_ref()).find(|it| !it.was_sent())
}

/// Counts an error that belongs to no command. Gives how many came since the last warning.
fn count_if_warning_is_due() -> Option<u64> {
    static UNREPORTED: Mutex<(u64, Timestamp)> = Mutex::new((0, Timestamp::LONG_AGO));
    let now = Timestamp::now();
    let (count, warned_at) = &mut *lock(&UNREPORTED);
    *count += 1;
    (now - *warned_at >= BETWEEN_WARNINGS).then(|| {
        *warned_at = now;
        std::mem::take(count)
    })
}
