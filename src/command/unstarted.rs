//! The call of a [`Run`](super::Run), which begins at its first poll. Until then it can be told
//! which errors are the caller's fault.

use std::{
    convert::identity,
    future::ready,
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::Either};
use pin_project_lite::pin_project;
use tower::{BoxError, service_fn};

use super::{
    Borrowed, Command, Owned,
    guard::CommandGuard,
    start::{CommandCall, Placed, Placement, begin_unpooled},
};
use crate::{
    call::{Guarded, When},
    error::Error,
    metrics::Parts,
};

/// Makes a bad request of an error, or gives it back.
type Rule<E> = Box<dyn FnOnce(E) -> Result<Error, E> + Send>;

/// A call that has not begun, and so can be given a
/// [`bad_request_if`](super::Run::bad_request_if).
///
/// Use it in bounds. Only this crate implements it.
#[diagnostic::on_unimplemented(
    message = "`bad_request_if` must come straight after `run`, `run_blocking` or `run_borrowed`"
)]
pub trait Unstarted: crate::support::Sealed {
    /// The error of the user's future or closure.
    type Error;

    #[doc(hidden)]
    fn set_rule(&mut self, rule: Rule<Self::Error>);
}

pin_project! {
    /// The user's future, whose error of type `E` becomes ours.
    pub(super) struct Work<F, E> {
        #[pin]
        future: F,
        rule: Option<Rule<E>>,
    }
}

impl<F, T, E> Future for Work<F, E>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError> + 'static,
{
    type Output = Result<T, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.future
            .poll(cx)
            .map_err(|error| match this.rule.take() {
                Some(rule) => rule(error).unwrap_or_else(Error::flatten),
                None => Error::flatten(error),
            })
    }
}

/// How one of the `run` methods starts the work `W`.
pub(super) trait Start<W, T> {
    const PLACEMENT: Placement;

    fn begin(work: W, guard: &CommandGuard, when: When) -> Placed<W, T>;
}

impl<W, T> Start<W, T> for Borrowed {
    const PLACEMENT: Placement = Placement::InCallersFuture;

    #[inline]
    fn begin(work: W, _: &CommandGuard, _: When) -> Placed<W, T> {
        Either::Left(work)
    }
}

impl<W, T> Start<W, T> for Owned
where
    W: Future<Output = Result<T, Error>> + Send + 'static,
    T: Send + 'static,
{
    const PLACEMENT: Placement = Placement::AsSettingsSay;

    #[inline]
    fn begin(work: W, guard: &CommandGuard, when: When) -> Placed<W, T> {
        match guard.is_apart {
            false => Either::Left(work),
            true => Either::Right(guard.begin_apart(when, service_fn(identity), work)),
        }
    }
}

/// Marks work that blocks in its first poll, and is then ready.
pub(super) enum Blocking {}

impl<W, T> Start<W, T> for Blocking
where
    W: Future<Output = Result<T, Error>> + Send + 'static,
    T: Send + 'static,
{
    const PLACEMENT: Placement = Placement::OnPool;

    fn begin(work: W, guard: &CommandGuard, when: When) -> Placed<W, T> {
        let block = |work: W| work.now_or_never().expect("a closure is never pending");
        // A pool runs `Service::call` outside the runtime, where blocking is allowed.
        let service = service_fn(move |work| ready(block(work)));
        Either::Right(match guard.is_pooled {
            true => guard.begin_apart(when, service, work),
            false => begin_unpooled(move || block(work)),
        })
    }
}

pin_project! {
    // The work's type is named once, so that nested calls' types grow only in step with their depth.
    #[project = RunCallProj]
    #[project(!Unpin)]
    pub(super) enum RunCall<W, T, How> {
        Idle { unsent: Option<(Command, W)>, how: PhantomData<How> },
        Running { #[pin] call: CommandCall<W, T> },
    }
}

impl<F, E, T, How> RunCall<Work<F, E>, T, How> {
    #[inline]
    pub(super) fn new(command: &Command, future: F) -> Self {
        Self::Idle {
            unsent: Some((command.clone(), Work { future, rule: None })),
            how: PhantomData,
        }
    }

    pub(super) fn command(&self) -> Option<&Command> {
        match self {
            Self::Idle { unsent, .. } => unsent.as_ref().map(|(command, _)| command),
            Self::Running { .. } => None,
        }
    }
}

impl<W, T, How> crate::support::Sealed for RunCall<W, T, How> {}

impl<F, E, T, How> Unstarted for RunCall<Work<F, E>, T, How> {
    type Error = E;

    fn set_rule(&mut self, rule: Rule<E>) {
        if let Self::Idle {
            unsent: Some((_, work)),
            ..
        } = self
        {
            work.rule = Some(rule);
        }
    }
}

impl<W, T, How> Future for RunCall<W, T, How>
where
    W: Future<Output = Result<T, Error>>,
    How: Start<W, T>,
{
    type Output = Result<T, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut work = None;
        if let RunCallProj::Idle { unsent, .. } = self.as_mut().project() {
            let (command, unbegun) = unsent.take().expect("polled after a panic");
            work = Some(unbegun);
            let call = Guarded::unbegun(CommandGuard::new(command, Parts::GUARDS, How::PLACEMENT));
            self.set(Self::Running { call });
        }
        let RunCallProj::Running { mut call } = self.project() else {
            unreachable!("set above")
        };
        if let Some(work) = work {
            (call.as_mut()).begin(|guard, when| How::begin(work, guard, when));
        }
        call.poll(cx)
    }
}
