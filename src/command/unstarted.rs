//! A call of [`Command::run`](super::Command::run) before its first poll, when it can still be told
//! which errors are the caller's fault.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::BoxError;

use crate::{
    error::{Error, IntoSource},
    support::opaque_debug,
};

/// Turns a call's own error into ours. It holds function pointers, so that the call's type is fixed
/// before the rule is known.
#[allow(
    unnameable_types,
    unreachable_pub,
    reason = "named only by a sealed trait"
)]
pub struct Rule<E>(Option<BadRequests<E>>);

opaque_debug!(Rule<E>);

struct BadRequests<E> {
    matches: fn(&E) -> bool,
    keep: fn(E) -> Error,
}

impl<E> Rule<E> {
    const ALL_FAILURES: Self = Self(None);

    pub(super) fn bad_request_if<Shape>(matches: fn(&E) -> bool) -> Self
    where
        E: IntoSource<Shape>,
    {
        let keep = |error: E| Error::callers_own(error.into_source());
        Self(Some(BadRequests { matches, keep }))
    }

    pub(super) fn apply(self, error: E) -> Error
    where
        E: Into<BoxError> + 'static,
    {
        match self.0 {
            Some(BadRequests { matches, keep }) if matches(&error) => keep(error),
            _ => Error::flatten(error),
        }
    }
}

/// A call that has not begun, and so can be given a
/// [`bad_request_if`](super::Run::bad_request_if).
///
/// Use it in bounds. Only this crate implements it.
#[diagnostic::on_unimplemented(
    message = "`bad_request_if` must come straight after `run`, `run_blocking` or `run_borrowed`"
)]
pub trait Unstarted {
    /// The error of the user's future or closure.
    type Error;

    #[doc(hidden)]
    fn set_rule(&mut self, rule: Rule<Self::Error>);
}

pin_project! {
    /// Runs `start` at its first poll, and is then the future that it gave.
    #[project = LazyProj]
    pub(super) enum Lazy<S, F, E> {
        Idle { start: Option<(S, Rule<E>)> },
        Running { #[pin] call: F },
    }
}

impl<S: FnOnce(Rule<E>) -> F, F, E> Lazy<S, F, E> {
    #[inline]
    pub(super) fn new(start: S) -> Self {
        Self::Idle {
            start: Some((start, Rule::ALL_FAILURES)),
        }
    }
}

impl<S, F, E> Unstarted for Lazy<S, F, E> {
    type Error = E;

    fn set_rule(&mut self, rule: Rule<E>) {
        if let Self::Idle { start: Some(start) } = self {
            start.1 = rule;
        }
    }
}

impl<S: FnOnce(Rule<E>) -> F, F: Future, E> Future for Lazy<S, F, E> {
    type Output = F::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        if let LazyProj::Idle { start } = self.as_mut().project() {
            let (start, rule) = start.take().expect("polled after completion");
            self.set(Self::Running { call: start(rule) });
        }
        let LazyProj::Running { call } = self.as_mut().project() else {
            unreachable!("started above")
        };
        let progress = call.poll(cx);
        if progress.is_ready() {
            // Whatever the call still holds is freed before a fallback starts.
            self.set(Self::Idle { start: None });
        }
        progress
    }
}
