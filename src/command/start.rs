//! Starts a command's call: in its caller's future, or apart from it.
//!
//! Work is apart if it runs on a pool, or may have to finish after its caller has gone. Such work is
//! boxed, so that the bounds which it needs are no part of every call's type.

use std::{
    panic::resume_unwind,
    task::{Context, Poll, ready},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either},
};
use tokio::task::spawn_blocking;
use tower::{BoxError, Service};
use tower_layer::Layer;

use super::{Command, experiment::PendingFault, guard::CommandGuard};
use crate::{
    call::{Dispatch, FinishTerms, Finishing, Guarded, When},
    context::{CallContext, TaskLocals, Unfinished},
    error::Error,
    metrics::{Parts, why_failed},
    support::{OnDrop, Place, Timestamp},
    thread_pool::ThreadPoolBulkheadLayer,
};

/// The work `F`, which gives a `T`, or the same work apart.
pub(super) type Placed<F, T> = Either<F, BoxFuture<'static, Result<T, Error>>>;
pub(super) type CommandCall<F, T> = Guarded<CommandGuard, Placed<F, T>>;

/// Where a call's work may run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placement {
    InCallersFuture,
    AsSettingsSay,
    OnPool,
}

impl Command {
    /// Whether the settings allow [`start_boxed`](Self::start_boxed).
    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn runs_in_callers_future(&self) -> bool {
        use std::sync::atomic::Ordering;

        !self.0.uses_pool.load(Ordering::Acquire) && !self.0.may_finish.load(Ordering::Relaxed)
    }

    /// Starts a call whose work stays in its caller's future. The box is made first, so that large
    /// work is moved only once.
    #[cfg(feature = "http")]
    #[inline(always)]
    pub(crate) fn start_boxed<'a, F, T>(
        &self,
        begin: impl FnOnce(When) -> F,
    ) -> BoxFuture<'a, Result<T, Error>>
    where
        F: Future<Output = Result<T, Error>> + Send + 'a,
    {
        let empty = Box::new_uninit();
        let guard = CommandGuard::new(self.clone(), Parts::GUARDS, Placement::InCallersFuture);
        let mut call = Box::into_pin(Box::write(empty, Guarded::unbegun(guard)));
        call.as_mut().begin(|_, when| begin(when));
        call
    }
}

impl CommandGuard {
    /// Starts work that [is apart](Self::is_apart).
    #[cold]
    pub(super) fn begin_apart<S, Req>(
        &self,
        when: When,
        service: S,
        request: Req,
    ) -> BoxFuture<'static, Result<S::Response, Error>>
    where
        S: Service<Req, Response: Send, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + 'static,
        Req: Send + 'static,
    {
        let terms = self.command.terms();
        if !self.is_pooled {
            return Dispatch::on(when, &mut Uninterrupted(service, terms), request).boxed();
        }
        let mut pool = self.command.pool();
        pool.hook = self.boarding.clone().map(|hook| hook as _);
        let service = OnThread::new(service, self.command.clone(), self.parts);
        let mut pooled = ThreadPoolBulkheadLayer::new(pool).layer(Uninterrupted(service, terms));
        Dispatch::on(when, &mut pooled, request).boxed()
    }
}

/// Runs `work` as it would run with no guard, on one of tokio's threads for blocking code.
#[cold]
pub(super) fn begin_unpooled<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> BoxFuture<'static, Result<T, Error>> {
    let (context, locals) = (CallContext::current(), TaskLocals::capture());
    Box::pin(async move {
        match spawn_blocking(move || locals.enter(|| context.enter(work))).await {
            Ok(Some(result)) => result,
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            _ => Err(Error::failure("the blocking call was never run")),
        }
    })
}

/// Lets a call finish, as `interruptOnTimeout` and `interruptOnFutureCancel` ask. It goes inside
/// every queue, so a call that still waits for anything never begins.
#[derive(Clone)]
struct Uninterrupted<S>(S, Option<FinishTerms>);

impl<S, Req> Service<Req> for Uninterrupted<S>
where
    S: Service<Req, Future: Send + 'static, Error: Into<BoxError>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, Finishing<Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let call = || self.0.call(request);
        match self.1.clone() {
            None => Either::Left(call()),
            Some(terms) => Either::Right(Finishing::start(terms, None, why_failed, call)),
        }
    }
}

/// On a pool's thread, counts the call as running and injects an experiment's fault.
struct OnThread<S> {
    inner: S,
    command: Command,
    parts: Parts,
    since: Timestamp,
    /// `Some` from the call's first step on its thread.
    running: Option<Place>,
    fault: Option<PendingFault>,
    is_past_fault: bool,
}

impl<S> OnThread<S> {
    fn new(inner: S, command: Command, parts: Parts) -> Self {
        Self {
            inner,
            command,
            parts,
            since: Timestamp::now(),
            running: None,
            fault: None,
            is_past_fault: false,
        }
    }
}

impl<S: Clone> Clone for OnThread<S> {
    fn clone(&self) -> Self {
        Self {
            since: self.since,
            ..Self::new(self.inner.clone(), self.command.clone(), self.parts)
        }
    }
}

impl<S, Req> Service<Req> for OnThread<S>
where
    S: Service<Req, Future: Send + 'static, Error: Into<BoxError> + 'static>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<S::Response, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.running.is_none() {
            self.running = self.command.0.on_threads.take(usize::MAX);
            let now = Timestamp::now();
            self.command.note_running(now);
            self.command.0.waits.record(now - self.since);
        }
        if !self.is_past_fault {
            ready!(self.command.poll_fault(self.parts, &mut self.fault, cx))?;
            self.is_past_fault = true;
        }
        self.inner.poll_ready(cx).map_err(Error::flatten)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let mut place = self.running.take();
        // A server's handler may go on after this future is dropped, and is still running then.
        let running = OnDrop(move || {
            if let Some(work) = Unfinished::reported() {
                work.hold(place.take());
            }
        });
        Box::pin(self.inner.call(request).map(|result| {
            drop(running);
            result.map_err(Error::flatten)
        }))
    }
}
