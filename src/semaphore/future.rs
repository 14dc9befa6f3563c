use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::time::{Timeout, timeout};
use tower::{BoxError, Service};

use super::{
    permit::Permit,
    permits::{Permits, Waiter},
};
use crate::{
    call::Dispatch,
    context::{Queued, Report},
    error::Error,
    support::{Nanos, Timestamp, opaque_debug, watch_for_panic},
};

pin_project! {
    /// The future of a [`SemaphoreBulkhead`](crate::types::SemaphoreBulkhead) service.
    pub struct SemaphoreBulkheadFuture<S, Req>
    where
        S: Service<Req>,
    {
        // Before the permit, so that the work is dropped before its place is given away.
        #[pin]
        call: Dispatch<S, Req>,
        permit: Permit,
        wait: Option<Box<Wait>>,
    }
}

opaque_debug!(SemaphoreBulkheadFuture<S, Req> where S: Service<Req>);

struct Wait {
    waiter: Pin<Box<Timeout<Waiter>>>,
    permits: Arc<Permits>,
    queued: Arc<Queued>,
}

impl Wait {
    #[cold]
    fn begin(permits: &Arc<Permits>, max_wait: Nanos) -> Result<Box<Self>, Error> {
        let waiter = (max_wait > Nanos::ZERO)
            .then(|| Waiter::enqueue(permits))
            .flatten();
        let waiter = waiter.ok_or_else(|| permits.rejection())?;
        Ok(Box::new(Self {
            waiter: Box::pin(timeout(max_wait.into(), waiter)),
            permits: permits.clone(),
            queued: Queued::new(),
        }))
    }

    #[cold]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Error>> {
        self.queued.report();
        let permit = ready!(self.waiter.as_mut().poll(cx)).map_err(|_| self.permits.rejection())?;
        if let Err(refusal) = self.permits.admission.check_time_left() {
            permit.unused();
            return Poll::Ready(Err(refusal));
        }
        self.queued.end_wait(Timestamp::now());
        Poll::Ready(Ok(permit))
    }
}

impl<S, Req> SemaphoreBulkheadFuture<S, Req>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    #[inline(always)]
    pub(crate) fn start(
        permits: &Arc<Permits>,
        max_wait: Option<Nanos>,
        service: &mut S,
        request: Req,
    ) -> Self {
        let max_wait = max_wait.unwrap_or_else(|| permits.max_wait.get());
        if !permits.try_take() {
            let (wait, call) = match Wait::begin(permits, max_wait) {
                Ok(wait) => (Some(wait), Dispatch::queued(service.clone(), request)),
                Err(rejection) => (None, Dispatch::failed(rejection)),
            };
            let permit = Permit::NONE;
            return Self { call, permit, wait };
        }
        Self {
            permit: Permit::new(permits, max_wait > Nanos::ZERO),
            wait: None,
            call: Dispatch::start(service, request),
        }
    }
}

impl<S, Req> Future for SemaphoreBulkheadFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let mut queued = None;
        if let Some(wait) = this.wait {
            match ready!(wait.poll(cx)) {
                Ok(permit) => *this.permit = permit,
                Err(refusal) => this.call.set(Dispatch::failed(refusal)),
            }
            queued = this.wait.take().map(|wait| wait.queued);
        }
        Report::clear();
        let progress = watch_for_panic!(this.call.as_mut().poll(cx), *this.permit = Permit::NONE);
        if let Some(queued) = queued {
            queued.report();
        }
        if let Poll::Ready(result) = &progress {
            this.permit.finish(result.as_ref().err());
        } else if Report::is_waiting()
            && let Err(refusal) = this.permit.check_upload()
        {
            this.call.end();
            this.permit.finish(Some(&refusal));
            return Poll::Ready(Err(refusal));
        }
        progress
    }
}
