use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{permit::Permit, permits::Permits, wait::Wait};
use crate::{
    call::Dispatch,
    context::{Priority, Report, Stacked},
    error::Error,
    support::{Nanos, Timestamp, opaque_debug, watch_for_panic},
};

pin_project! {
    /// The future of a [`SemaphoreBulkhead`](super::SemaphoreBulkhead) service.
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

impl<S, Req> SemaphoreBulkheadFuture<S, Req>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    #[inline]
    pub(crate) fn start(
        permits: &Arc<Permits>,
        max_wait: Option<Nanos>,
        service: &mut S,
        request: Req,
    ) -> Self {
        let max_wait = max_wait.unwrap_or_else(|| permits.max_wait.get());
        let Some(load) = permits.try_take() else {
            let (wait, call) = match Wait::begin(permits, max_wait) {
                Ok(wait) => (Some(wait), Dispatch::queued(service.clone(), request)),
                Err(rejection) => (None, Dispatch::failed(rejection)),
            };
            let permit = Permit::NONE;
            return Self { call, permit, wait };
        };
        let (priority, may_queue) = (Priority::current(), max_wait > Nanos::ZERO);
        let now = || Stacked::outside().map_or_else(Timestamp::now, |timeout| timeout.started);
        Self {
            permit: Permit::new(permits, load, priority, may_queue, now),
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

    #[inline]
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
            return progress;
        }
        this.permit.record_waiting();
        if Report::is_waiting()
            && let Err(refusal) = this.permit.check_upload()
        {
            this.call.end();
            this.permit.finish(Some(&refusal));
            return Poll::Ready(Err(refusal));
        }
        progress
    }
}
