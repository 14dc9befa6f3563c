//! One call, as a pool's thread sees it.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    task::Poll,
};

use tokio::{runtime::Handle, sync::oneshot};
use tower::{BoxError, Service};

use crate::{
    Error,
    context::{Cancellation, Carried, Deadline},
    support::Dispatch,
};

pub(super) trait Job: Send {
    /// Does the work and drops all that it held. It does not panic.
    fn run(&mut self);
    /// Hands the result to the caller.
    fn deliver(self: Box<Self>);
}

pub(super) struct ServiceJob<S: Service<Req>, Req> {
    pub(super) work: Option<Work<S, Req>>,
    pub(super) result: Option<Result<S::Response, Error>>,
    pub(super) reply: oneshot::Sender<Result<S::Response, Error>>,
}

pub(super) struct Work<S, Req> {
    pub(super) service: S,
    pub(super) request: Req,
    /// The caller's, so that connections and timers made here outlive the pool.
    pub(super) runtime: Handle,
    pub(super) context: Carried,
    pub(super) cancellation: Arc<Cancellation>,
}

impl<S, Req> Job for ServiceJob<S, Req>
where
    S: Service<Req> + Clone + Send,
    S::Response: Send,
    S::Error: Into<BoxError> + 'static,
    Req: Send,
{
    fn run(&mut self) {
        let Some(Work {
            mut service,
            request,
            runtime,
            context,
            cancellation,
        }) = self.work.take()
        else {
            return;
        };
        let reply = &mut self.reply;
        // First, since the deadline is on the runtime's clock.
        let _runtime = runtime.enter();
        let runtime = &runtime;
        let drive = move || {
            // It expired in the queue, and its caller has been too busy to notice.
            if let Err(error) = Deadline::check() {
                return Some(Err(error));
            }
            // `call` runs outside `block_on`, so that it may block in ways that tokio forbids inside.
            let mut call = pin!(Dispatch::start(&mut service, request));
            runtime.block_on(poll_fn(|cx| match reply.poll_closed(cx) {
                Poll::Ready(()) => Poll::Ready(None),
                Poll::Pending => call.as_mut().poll(cx).map(Some),
            }))
        };
        self.result = catch_unwind(AssertUnwindSafe(|| {
            cancellation.enter(|| context.enter(drive))
        }))
        .unwrap_or_else(|panic| Some(Err(Error::from_panic(&*panic))));
    }

    fn deliver(self: Box<Self>) {
        if let Some(result) = self.result {
            // It fails only if the caller has left.
            let _ = self.reply.send(result);
        }
    }
}
