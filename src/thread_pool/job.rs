//! One call, as a pool's thread sees it.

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

use super::{StartHook, workers::Workers};
use crate::{
    call::{check_deadline, finish_on_this_thread},
    context::{CallContext, Deadline, Queued, Report, Stacked, TaskLocals},
    error::Error,
    judge::{ErrorKind, margin},
    support::{Nanos, Timestamp},
    waiting_room::{Arrival, TooLate},
};

/// What became of a job that got a thread.
pub(super) enum Ran {
    Began,
    /// It had waited until it had too little time left.
    Rejected,
    /// Its time was up.
    Expired,
}

pub(super) trait Job: Send {
    /// Does the work and drops all that it held. It does not panic.
    fn run(&mut self, workers: &Workers, arrival: Option<Arrival>) -> Ran;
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
    /// The caller's, so that connections and timers made here outlive the pool.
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
    fn run(&mut self, workers: &Workers, arrival: Option<Arrival>) -> Ran {
        let Some((service, request, origin)) = self.work.take() else {
            return Ran::Expired;
        };
        let Origin {
            runtime,
            mut context,
            has_timeout_outside,
            span,
            task_locals,
            queued,
            hook,
        } = origin;
        // First, since the deadline is on the runtime's clock.
        let _runtime = runtime.enter();
        // An answer from a fallback on this thread needs time to get back.
        context.deadline = context.deadline.with_margin();
        let (now, needed) = (Timestamp::now(), workers.admission.pace.needed());
        let late = arrival.and_then(|arrival| arrival.too_late(now, needed));
        let ran = match context.deadline.left(now) {
            _ if late.is_some() => Ran::Rejected,
            Some(left) if left <= Nanos::ZERO => Ran::Expired,
            _ => Ran::Began,
        };
        if let (Ran::Began, Some(hook)) = (&ran, hook) {
            let Some(timeout) = hook.start(now) else {
                return Ran::Expired;
            };
            if let Some(timeout) = timeout.finite() {
                let at = (now + timeout - margin(timeout)).min(context.deadline.at);
                context.deadline = Deadline { at, timeout };
            }
        }
        let run = JobRun {
            late,
            workers,
            runtime: &runtime,
            queued: &queued,
            has_timeout_outside,
        };
        let reply = &mut self.reply;
        self.result = catch_unwind(AssertUnwindSafe(move || {
            // The span's subscriber may be the default on the caller's thread only.
            let subscriber = span.with_subscriber(|(_, subscriber)| subscriber.clone());
            let _subscriber = subscriber.as_ref().map(dispatcher::set_default);
            let _span = span.entered();
            let _job = run.queued.run_on_this_thread();
            task_locals
                .enter(move || context.enter(|| run.call(service, request, reply)))
                .unwrap_or_else(|| {
                    Err(Error::failure(
                        "a hook of `carry_to_pools` did not run the call",
                    ))
                })
                .transpose()
        }))
        .unwrap_or_else(|panic| Some(Err(Error::from_panic(&*panic))));
        ran
    }

    fn refuse(mut self: Box<Self>, refusal: Error) {
        self.result = Some(Err(refusal));
        self.deliver();
    }

    fn deliver(self: Box<Self>) {
        if let Some(result) = self.result {
            // It fails only if the caller has left.
            let _ = self.reply.send(result);
        }
    }
}

#[derive(Clone, Copy)]
struct JobRun<'a> {
    workers: &'a Workers,
    runtime: &'a Handle,
    queued: &'a Arc<Queued>,
    has_timeout_outside: bool,
    late: Option<TooLate>,
}

impl JobRun<'_> {
    /// `None` if the caller has left.
    fn call<S, Req, Reply>(
        self,
        mut service: S,
        request: Req,
        reply: &mut oneshot::Sender<Reply>,
    ) -> Result<Option<S::Response>, Error>
    where
        S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
    {
        let (admission, started) = (&self.workers.admission, Timestamp::now());
        if let Some(late) = self.late {
            return Err(Error::refusal(ErrorKind::ThreadPoolRejected, late.into()));
        }
        check_deadline()?;
        if self.queued.is_waiting() {
            self.queued.end_wait(started);
        }

        if !self.wait_until_ready(&mut service, reply)? {
            admission
                .record_unanswered((Timestamp::now() - started).min(Deadline::current().timeout));
            return Ok(None);
        }
        let stacked = self
            .has_timeout_outside
            .then(|| Stacked::tell_inward(started));
        // `call` runs outside `block_on`, so that it may block in ways that tokio forbids inside.
        let mut call = pin!(Some(service.call(request)));
        drop(stacked);

        let deadline = Deadline::current();
        let response = self.runtime.block_on(poll_fn(|cx| {
            if reply.poll_closed(cx).is_ready() {
                return Poll::Ready(Ok(None));
            }
            Report::clear();
            let _deadline = self.moved_by_upload(deadline).set();
            let call = call.as_mut().as_pin_mut().expect("dropped only below");
            let progress = call.poll(cx).map_err(Error::flatten);
            self.relay_report()?;
            progress.map_ok(Some)
        }))?;
        let (now, transfer) = (Timestamp::now(), self.queued.transfer.get());
        let took = now - started - transfer.map(|it| it.excused(now)).unwrap_or_default();
        let moved_deadline = self.moved_by_upload(deadline).set();
        match response {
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

    /// `false` if the caller leaves first.
    fn wait_until_ready<S, Req, Reply>(
        self,
        service: &mut S,
        reply: &mut oneshot::Sender<Reply>,
    ) -> Result<bool, Error>
    where
        S: Service<Req, Error: Into<BoxError> + 'static>,
    {
        let mut poll_ready = |cx: &mut Context<'_>| service.poll_ready(cx).map_err(Error::flatten);
        if poll_ready(&mut Context::from_waker(Waker::noop()))?.is_ready() {
            return Ok(true);
        }
        self.runtime
            .block_on(poll_fn(|cx| match reply.poll_closed(cx) {
                Poll::Ready(()) => Poll::Ready(Ok(false)),
                Poll::Pending => {
                    poll_ready(cx).map(|it| it.and_then(|()| check_deadline()).map(|()| true))
                }
            }))
    }

    fn relay_report(self) -> Result<(), Error> {
        if Report::is_waiting()
            && let Some(transfer) = Report::take().transfer()
            && self.queued.transfer.set(transfer.clone()).is_ok()
        {
            return self.workers.check_upload(transfer);
        }
        Ok(())
    }

    /// The timeout outside stops for an upload, and cannot tell this thread.
    fn moved_by_upload(self, deadline: Deadline) -> Deadline {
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
