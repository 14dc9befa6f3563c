//! Polls a call through an adapter's stack, and turns its error back into the protocol's answer.

use std::{
    num::NonZeroU64,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;

use super::{FailedResponse, Outcome};
use crate::{
    context::{EndOfReport, Priority, Report, Sharing},
    error::Error,
    support::opaque_debug,
};

/// A call that has entered the stack. A failing response that no fallback has replaced comes out of
/// it as a response again.
pub(crate) struct StackCall<'a> {
    call: BoxFuture<'a, Outcome>,
    _end: EndOfReport,
    chosen: ChosenContext,
}

/// The priority and the tenant that a server has read from a request.
#[derive(Clone, Copy, Default)]
pub(super) struct ChosenContext {
    pub(super) priority: Option<Priority>,
    pub(super) tenant: Option<NonZeroU64>,
}

impl ChosenContext {
    /// Puts both in the context, until the result is dropped.
    #[inline]
    pub(super) fn set(self) -> impl Sized {
        let sharing = |tenant: NonZeroU64| Sharing {
            tenant: tenant.get(),
            ..Sharing::current()
        };
        let tenant = self.tenant.map(sharing).map(Sharing::set);
        (self.priority.map(Priority::set), tenant)
    }
}

impl<'a> StackCall<'a> {
    /// For a `call` that has just been started.
    #[inline]
    pub(super) fn new(call: BoxFuture<'a, Outcome>, chosen: ChosenContext) -> Self {
        // Reports about this adapter's bodies are not for the layers outside it.
        Report::clear();
        Self {
            call,
            _end: EndOfReport,
            chosen,
        }
    }

    /// Polls the stack, and leaves a failing response as an error.
    #[inline(always)]
    pub(crate) fn poll_outcome(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        let _chosen = self.chosen.set();
        let progress = self.call.as_mut().poll(cx);
        Report::clear();
        progress
    }

    #[inline(always)]
    pub(crate) fn poll_answer(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        match self.poll_outcome(cx) {
            Poll::Ready(Ok(response)) if response.body().is_doomed() => {
                let reason =
                    "a layer answered with a clone of a stream that can no longer be read whole";
                Poll::Ready(Err(Error::failure(reason)))
            }
            Poll::Ready(Err(error)) => Poll::Ready(FailedResponse::recover(error)),
            progress => progress,
        }
    }
}

/// Polls for the answer and gives it the service's types. One function does both, since a response
/// is large, and each step between functions would copy it.
pub(crate) type Finish<T, E> = fn(&mut StackCall<'static>, &mut Context<'_>) -> Poll<Result<T, E>>;

/// Makes a [`Finish`] of a closure that takes the [`Outcome`].
macro_rules! finish {
    ($convert:expr) => {
        (|call, cx| call.poll_answer(cx).map($convert))
            as $crate::integration::adapter::Finish<_, _>
    };
}

pub(crate) use finish;

/// The future of an adapter's service.
#[must_use = "a future does nothing until it is awaited"]
pub struct AdapterFuture<T, E = Error> {
    pub(crate) call: StackCall<'static>,
    pub(crate) finish: Finish<T, E>,
}

opaque_debug!(AdapterFuture<T, E>);

impl<T, E> Future for AdapterFuture<T, E> {
    type Output = Result<T, E>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        (self.finish)(&mut self.call, cx)
    }
}
