use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::{sync::oneshot, task::coop};

use super::{StartHook, slots::JobId, workers::Workers};
use crate::{
    context::Queued,
    error::Error,
    support::{Timestamp, opaque_debug},
    waiting_room::WaitTimer,
};

/// The future of a [`ThreadPoolBulkhead`](super::ThreadPoolBulkhead) service.
pub struct ThreadPoolBulkheadFuture<T> {
    /// The admitted call or its refusal. `None` once the future has ended.
    pub(super) call: Option<Result<Submitted<T>, Error>>,
}

opaque_debug!(ThreadPoolBulkheadFuture<T>);

/// A call that the pool has admitted.
pub(super) struct Submitted<T> {
    pub(super) reply: oneshot::Receiver<Result<T, Error>>,
    pub(super) workers: Arc<Workers>,
    pub(super) job: JobId,
    pub(super) queued: Arc<Queued>,
    pub(super) hook: Option<Arc<dyn StartHook>>,
    /// Ends a wait that has a limit of its own.
    pub(super) give_up: WaitTimer,
}

impl<T> Submitted<T> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, Error>> {
        self.queued.report();
        if let Some(hook) = &self.hook {
            hook.wake_at_start(cx.waker());
        }
        if self.give_up.poll(cx).is_ready() {
            self.give_up.set(Timestamp::NEVER);
            if let Some(rejection) = self.workers.give_up(self.job) {
                return Poll::Ready(Err(rejection));
            }
        }
        let reply = ready!(Pin::new(&mut self.reply).poll(cx));
        Poll::Ready(reply.unwrap_or_else(|lost| Err(Error::failure(lost))))
    }
}

impl<T> Future for ThreadPoolBulkheadFuture<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = match self.call.as_mut().expect("polled after completion") {
            Ok(call) => ready!(call.poll(cx)),
            Err(refusal) => {
                // A caller that is refused again and again must still let other tasks run.
                ready!(coop::poll_proceed(cx)).made_progress();
                Err(refusal.clone())
            }
        };
        self.call = None;
        Poll::Ready(result)
    }
}

impl<T> Drop for ThreadPoolBulkheadFuture<T> {
    fn drop(&mut self) {
        if let Some(Ok(call)) = &self.call {
            // Cancel before the reply closes. That wakes the thread, which looks for a cancellation.
            call.queued.cancel();
            drop(call.workers.withdraw(call.job));
        }
    }
}
