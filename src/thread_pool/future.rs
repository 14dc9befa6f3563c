use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::{runtime::Handle, sync::oneshot};
use tower::{BoxError, Service};

use super::{
    ThreadPool,
    job::{ServiceJob, Work},
    slots::JobId,
    workers::Workers,
};
use crate::{
    Error,
    context::{Cancellation, Carried},
    support::opaque_debug,
};

/// The future of a [`ThreadPoolBulkhead`](crate::types::ThreadPoolBulkhead) service.
pub struct ThreadPoolBulkheadFuture<T> {
    /// `None` once it has ended.
    call: Option<Result<Submitted<T>, Error>>,
}

opaque_debug!(ThreadPoolBulkheadFuture<T>);

struct Submitted<T> {
    reply: oneshot::Receiver<Result<T, Error>>,
    workers: Arc<Workers>,
    job: JobId,
    cancellation: Arc<Cancellation>,
}

impl<T: Send + 'static> ThreadPoolBulkheadFuture<T> {
    pub(crate) fn start<S, Req>(pool: &ThreadPool, service: &S, request: Req) -> Self
    where
        S: Service<Req, Response = T> + Clone + Send + 'static,
        S::Error: Into<BoxError>,
        Req: Send + 'static,
    {
        let submit = || {
            let workers = pool.workers();
            let runtime = Handle::try_current().map_err(Error::failure)?;
            let cancellation = Arc::<Cancellation>::default();
            let (service, context) = (service.clone(), Carried::capture());
            let work = Work {
                service,
                request,
                runtime,
                context,
                cancellation: cancellation.clone(),
            };
            let (sender, reply) = oneshot::channel();
            let job = workers.submit(
                pool.key(),
                Box::new(ServiceJob {
                    work: Some(work),
                    result: None,
                    reply: sender,
                }),
            )?;
            Ok(Submitted {
                reply,
                workers: workers.clone(),
                job,
                cancellation,
            })
        };
        Self {
            call: Some(submit()),
        }
    }
}

impl<T> Future for ThreadPoolBulkheadFuture<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = match self.call.as_mut().expect("polled after completion") {
            Ok(call) => ready!(Pin::new(&mut call.reply).poll(cx))
                .unwrap_or_else(|lost| Err(Error::failure(lost))),
            Err(refusal) => Err(refusal.clone()),
        };
        self.call = None;
        Poll::Ready(result)
    }
}

impl<T> Drop for ThreadPoolBulkheadFuture<T> {
    fn drop(&mut self) {
        if let Some(Ok(call)) = &self.call {
            // Before the reply closes, which is what wakes the thread to look at it.
            call.cancellation.cancel();
            drop(call.workers.withdraw(call.job));
        }
    }
}
