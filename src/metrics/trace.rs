//! The events that a call which went wrong leaves in its caller's trace.
//!
//! Nothing is formatted unless a subscriber wants the event.

use tower::BoxError;
use tracing::{Span, field::Empty, level_filters::LevelFilter};

use super::{Event, cause_of};
use crate::error::Error;

const TARGET: &str = "tower_hystrix::call";

pub(super) fn trace(command: &str, event: Event, cause: impl Fn() -> String) {
    let what = match event {
        Event::Failure => "the call failed",
        Event::Timeout | Event::DeadlineExceeded => "the call ran out of time",
        Event::BadRequest => "the call was a bad request",
        Event::ShortCircuited
        | Event::SemaphoreRejected
        | Event::ThreadPoolRejected
        | Event::RateLimited => "the call was refused",
        Event::Cancelled => "the call was cancelled",
        Event::FallbackSuccess => "the fallback answered",
        Event::FallbackStale => "the fallback found an earlier response",
        Event::FallbackFailure | Event::FallbackRejection => "the fallback gave no answer",
        Event::Retry => "the call will be retried",
        Event::RetryDenied => "the retry budget is spent",
        _ => return,
    };
    tracing::debug!(target: TARGET, command, kind = event.name(), cause = cause(), "{what}");
}

/// Tells what a fallback or a retry policy did about `error`.
pub(crate) fn trace_after(command: Option<&str>, error: &Error, event: Event) {
    let command = command.or(error.command()).unwrap_or_default();
    trace(command, event, || {
        cause_of(error.fallback_error().unwrap_or(error), command)
    });
}

/// The span that a fallback for `error` runs in.
pub(crate) fn fallback_span(error: &Error) -> Span {
    // With tracing's `log` feature, even a span that nobody wants is slow to make and to enter.
    if LevelFilter::current() < LevelFilter::DEBUG {
        return Span::none();
    }
    let command = error.command().unwrap_or_default();
    let span = tracing::debug_span!(target: TARGET, "fallback", command, cause = Empty);
    if !span.is_disabled() {
        span.record("cause", cause_of(error, command));
    }
    span
}

/// The cause, if `result` is an error.
pub(crate) fn why_failed<T>(result: Result<T, impl Into<BoxError>>) -> Option<String> {
    let error = Error::from(result.err()?.into());
    Some(cause_of(&error, error.command().unwrap_or_default()))
}
