//! A call, as a pool's thread sees it.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use tokio::{runtime::Handle, sync::oneshot};
use tower::{BoxError, Service};
use tracing::{Span, dispatcher};

use super::{
    StartHook,
    workers::{EXECUTED, REJECTED, Workers},
};
use crate::{
    call::{check_deadline, finish_on_this_thread},
    context::{CallContext, Deadline, Queued, Report, Stacked, TaskLocals},
    error::Error,
    judge::{ErrorKind, margin},
    support::{Nanos, Timestamp},
    waiting_room::Arrival,
};

pub(super) trait Job: Send {
    /// Does the work and drops all that the work held. Never panics.
    ///
    /// Gives the pool's counter that the job adds to, or `None` if its time was up before it began.
    fn run(&mut self, workers: &Workers, arrival: Option<Arrival>) -> Option<usize>;
    /// Hands the result to the caller.
    fn deliver(self: Box<Self>);
    /// Tells the caller that the work will not be done.
    fn refuse(self: Box<Self>, refusal: Error);
}

pub(super) struct ServiceJob<S: Service<Req>, Req> {
    pub(super) work: Option<(S, Req, Origin)>,
    pub(super) result: Option<Result<S::Response, Error>>,
    pub(super) reply: oneshot::Sender<Result<S::Response, Error>>,
}

/// What a call takes along from its caller's task.
pub(super) struct Origin {
    /// The caller's runtime, so that connections and timers made here outlive the pool.
    runtime: Handle,
    context: CallContext,
    has_timeout_outside: bool,
    span: Span,
    task_locals: TaskLocals,
    queued: Arc<Queued>,
    hook: Option<Arc<dyn StartHook>>,
}

impl Origin {
    pub(super) fn capture(
        queued: Arc<Queued>,
        hook: Option<Arc<dyn StartHook>>,
    ) -> Result<Self, Error> {
        Ok(Self {
            runtime: Handle::try_current().map_err(Error::failure)?,
            context: CallContext::current(),
            has_timeout_outside: Stacked::outside().is_some(),
            span: Span::current(),
            task_locals: TaskLocals::capture(),
            queued,
            hook,
        })
    }
}

impl<S, Req> Job for ServiceJob<S, Req>
where
    S: Service<Req> + Clone + Send,
    S::Response: Send,
    S::Error: Into<BoxError> + 'static,
    Req: Send,
{
    fn run(&mut self, workers: &Workers, arrival: Option<Arrival>) -> Option<usize> {
        let (service, request, mut origin) = self.work.take()?;
        // Enter the runtime first, since the deadline is on its clock.
        let _runtime = origin.runtime.enter();
        let deadline = &mut origin.context.deadline;
        // An answer from a fallback on this thread needs time to get back.
        *deadline = deadline.with_margin();
        let (now, needed) = (Timestamp::now(), workers.admission.pace.needed());
        let too_late = arrival.and_then(|arrival| arrival.too_late(now, needed));
        let counter = match deadline.left(now) {
            _ if too_late.is_some() => Some(REJECTED),
            Some(left) if left <= Nanos::ZERO => None,
            _ => Some(EXECUTED),
        };
        if let (Some(EXECUTED), Some(hook)) = (counter, origin.hook)
            && let Some(timeout) = hook.start(now)?.finite()
        {
            let at = (now + timeout - margin(timeout)).min(deadline.at);
            *deadline = Deadline { at, timeout };
        }
        let run = JobRun {
            workers,
            runtime: &origin.runtime,
            queued: &origin.queued,
            has_timeout_outside: origin.has_timeout_outside,
            reply: &mut self.reply,
        };
        let (span, task_locals, context) = (origin.span, origin.task_locals, origin.context);
        let work = move || {
            // The span's subscriber may be the default on the caller's thread only.
            let subscriber = span.with_subscriber(|(_, subscriber)| subscriber.clone());
            let _subscriber = subscriber.as_ref().map(dispatcher::set_default);
            let _span = span.entered();
            let _job = run.queued.run_on_this_thread();
            let call = move || match too_late {
                Some(reason) => Err(Error::refusal(ErrorKind::ThreadPoolRejected, reason)),
                None => run.call(service, request),
            };
            let result = task_locals.enter(move || context.enter(call));
            let not_run = "a hook of `carry_to_pools` did not run the call";
            result.unwrap_or_else(|| Err(Error::failure(not_run)))
        };
        self.result = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(result) => result.transpose(),
            Err(panic) => Some(Err(Error::from_panic(&*panic))),
        };
        counter
    }

    fn refuse(mut self: Box<Self>, refusal: Error) {
        self.result = Some(Err(refusal));
        self.deliver();
    }

    fn deliver(self: Box<Self>) {
        if let Some(result) = self.result {
            // Sending fails only if the caller has left.
            let _ = self.reply.send(result);
        }
    }
}

/// A job while it runs on a pool's thread.
struct JobRun<'a, Reply> {
    workers: &'a Workers,
    runtime: &'a Handle,
    queued: &'a Arc<Queued>,
    has_timeout_outside: bool,
    reply: &'a mut oneshot::Sender<Reply>,
}

impl<Reply> JobRun<'_, Reply> {
    /// Waits for the service to be ready, and calls it. `None` if the caller has left.
    fn call<S, Req>(mut self, mut service: S, request: Req) -> Result<Option<S::Response>, Error>
    where
        S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
    {
        let (admission, started) = (&self.workers.admission, Timestamp::now());
        check_deadline()?;
        if self.queued.is_waiting() {
            self.queued.end_wait(started);
        }

        let mut poll_ready = |cx: &mut Context<'_>| service.poll_ready(cx).map_err(Error::flatten);
        if poll_ready(&mut Context::from_waker(Waker::noop()))?.is_pending()
            && (self.block_on(|_, cx| poll_ready(cx)?.map(|()| check_deadline()))?).is_none()
        {
            let had = Timestamp::now() - started;
            admission.record_unanswered(had.min(Deadline::current().timeout));
            return Ok(None);
        }
        let stacked = (self.has_timeout_outside).then(|| Stacked::tell_inward(started));
        // `call` runs outside `block_on`, so that it may block in ways that tokio forbids inside.
        let mut call = pin!(Some(service.call(request)));
        drop(stacked);

        let deadline = Deadline::current();
        let response = self.block_on(|run, cx| {
            Report::clear();
            let _deadline = run.moved_by_upload(deadline).set();
            let call = call.as_mut().as_pin_mut().expect("dropped only below");
            let progress = call.poll(cx).map_err(Error::flatten);
            run.relay_report()?;
            progress
        })?;
        let (now, transfer) = (Timestamp::now(), self.queued.transfer.get());
        let took = now - started - transfer.map(|it| it.excused(now)).unwrap_or_default();
        let moved_deadline = self.moved_by_upload(deadline).set();
        match response {
            // An untimed stream has all of its time excused, and says nothing of the pace.
            _ if took < Nanos::ZERO => {}
            Some(_) => admission.record_success(took),
            None => admission.record_unanswered(took.min(deadline.timeout)),
        }
        drop(moved_deadline);
        if response.is_none() {
            finish_on_this_thread(self.runtime, &admission.cut, || call.set(None));
        }
        Ok(response)
    }

    /// Polls until there is a result. `None` if the caller leaves first.
    fn block_on<T>(
        &mut self,
        mut poll: impl FnMut(&Self, &mut Context<'_>) -> Poll<Result<T, Error>>,
    ) -> Result<Option<T>, Error> {
        self.runtime
            .block_on(poll_fn(|cx| match self.reply.poll_closed(cx) {
                Poll::Ready(()) => Poll::Ready(Ok(None)),
                Poll::Pending => poll(self, cx).map_ok(Some),
            }))
    }

    /// Passes an upload that the call has reported to the layers on the caller's task. Fails if the
    /// pool has too many uploads.
    fn relay_report(&self) -> Result<(), Error> {
        if Report::is_waiting()
            && let Some(transfer) = Report::take().transfer()
            && self.queued.transfer.set(transfer.clone()).is_ok()
        {
            return self.workers.check_upload(transfer);
        }
        Ok(())
    }

    /// `deadline`, put off by the time of any upload. The timeout on the caller's task puts off its
    /// own deadline in the same way, but cannot tell this thread.
    fn moved_by_upload(&self, deadline: Deadline) -> Deadline {
        let transfer = self.queued.transfer.get();
        match transfer.map_or(Nanos::ZERO, |it| it.extension(Timestamp::now())) {
            Nanos::FOREVER => Deadline::NONE,
            extension => Deadline {
                at: deadline.at + extension,
                ..deadline
            },
        }
    }
}
