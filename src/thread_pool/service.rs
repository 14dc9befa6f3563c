use tokio::sync::oneshot;
use tower::{BoxError, Service};

use super::{
    ThreadPool, ThreadPoolBulkheadFuture,
    future::Submitted,
    job::{Origin, ServiceJob},
};
use crate::{
    context::Queued,
    error::Error,
    support::{always_ready, wraps_service},
    waiting_room::WaitTimer,
};

/// The service that [`ThreadPoolBulkheadLayer`](crate::ThreadPoolBulkheadLayer) makes.
#[derive(Clone, Debug)]
pub struct ThreadPoolBulkhead<S> {
    pub(super) inner: S,
    pub(super) pool: ThreadPool,
}

wraps_service!(ThreadPoolBulkhead<S>, inner);

impl<S, Req> Service<Req> for ThreadPoolBulkhead<S>
where
    S: Service<Req> + Clone + Send + 'static,
    S::Response: Send + 'static,
    S::Error: Into<BoxError>,
    Req: Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ThreadPoolBulkheadFuture<S::Response>;

    always_ready!();

    fn call(&mut self, request: Req) -> Self::Future {
        let pool = &self.pool;
        let submit = || {
            let workers = pool.workers();
            let wait = pool.hook.as_ref().map(|hook| hook.wait());
            let queued = wait.map_or_else(Queued::new, |(since, _)| Queued::since(since));
            let (sender, reply) = oneshot::channel();
            let origin = Origin::capture(queued.clone(), pool.hook.clone())?;
            let job = ServiceJob {
                work: Some((self.inner.clone(), request, origin)),
                result: None,
                reply: sender,
            };
            let (job, until) = workers.submit(pool.key, Box::new(job), &queued)?;
            let mut give_up = WaitTimer::default();
            if let Some(until) = until {
                give_up.set(wait.map_or(until, |(_, patience_ends)| until.min(patience_ends)));
            }
            Ok(Submitted {
                hook: pool.hook.clone(),
                reply,
                workers: workers.clone(),
                job,
                queued,
                give_up,
            })
        };
        let call = Some(submit());
        ThreadPoolBulkheadFuture { call }
    }
}
