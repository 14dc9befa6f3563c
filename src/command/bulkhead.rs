//! Sends each of a command's calls to its semaphore or its pool.

use std::{
    pin::Pin,
    sync::atomic::Ordering,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{Boundary, Command, uninterrupted::Uninterrupted};
use crate::{
    call::Terms, context::EndOfReport, error::Error, semaphore::SemaphoreBulkheadFuture,
    support::always_ready, thread_pool::ThreadPoolBulkheadFuture,
};

/// Whichever bulkhead a command's settings name as each call begins.
#[derive(Clone)]
pub(super) struct Bulkhead<S> {
    pub(super) inner: S,
    pub(super) command: Command,
}

impl<S, Req> Service<Req> for Bulkhead<Boundary<S>>
where
    S: Service<Req> + Clone + Send + 'static,
    S::Response: Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    Req: Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = BulkheadFuture<Boundary<S>, Req>;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let Self { inner, command } = self;
        let chosen = if command.0.may_finish.load(Ordering::Relaxed)
            && let Some(terms) = command.terms()
        {
            start_uninterrupted(command, inner, terms, request)
        } else if command.0.uses_pool.load(Ordering::Acquire) {
            let call = ThreadPoolBulkheadFuture::start(&command.pool(), inner, request);
            Chosen::Pool { call }
        } else {
            let call = SemaphoreBulkheadFuture::start(&command.0.permits, None, inner, request);
            Chosen::Semaphore { call }
        };
        BulkheadFuture { chosen }
    }
}

#[cold]
fn start_uninterrupted<S, Req>(
    command: &Command,
    inner: &Boundary<S>,
    terms: Terms,
    request: Req,
) -> Chosen<Boundary<S>, Req>
where
    S: Service<Req> + Clone + Send + 'static,
    S::Response: Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    Req: Send + 'static,
{
    let mut inner = inner.map(|inner| Uninterrupted {
        inner: inner.clone(),
        terms,
    });
    if command.0.uses_pool.load(Ordering::Acquire) {
        let call = ThreadPoolBulkheadFuture::start(&command.pool(), &inner, request);
        return Chosen::Pool { call };
    }
    let call = SemaphoreBulkheadFuture::start(&command.0.permits, None, &mut inner, request);
    Chosen::Uninterrupted {
        call: Box::pin(call),
        end: EndOfReport,
    }
}

pin_project! {
    /// The future of a [`Bulkhead`] service.
    pub(super) struct BulkheadFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        chosen: Chosen<S, Req>,
    }
}

pin_project! {
    #[project = ChosenProj]
    enum Chosen<S, Req>
    where
        S: Service<Req>,
    {
        Semaphore { #[pin] call: SemaphoreBulkheadFuture<S, Req> },
        Pool { #[pin] call: ThreadPoolBulkheadFuture<S::Response> },
        // Boxed, so that the bounds which it needs are no part of every call's type.
        Uninterrupted { call: BoxFuture<'static, Result<S::Response, Error>>, end: EndOfReport },
    }
}

impl<S, Req> Future for BulkheadFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().chosen.project() {
            ChosenProj::Semaphore { call } => call.poll(cx),
            ChosenProj::Pool { call } => call.poll(cx),
            ChosenProj::Uninterrupted { call, .. } => call.as_mut().poll(cx),
        }
    }
}
