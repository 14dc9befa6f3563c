//! The bottom of a command's layers, where the user's own code begins.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::Command;
use crate::{
    call::Dispatch,
    context::{Counting, Stacked, Unfinished},
    error::Error,
    metrics::{Monitored, Parts, Recorder},
    support::{Flag, OnDrop, Timestamp, watch_for_panic},
};

/// Counts the calls that are running, injects an experiment's faults, and makes a nested command's
/// error a plain failure.
pub(super) struct Boundary<S> {
    pub(super) inner: S,
    command: Command,
    /// The layers that it is the bottom of.
    parts: Parts,
    /// What the next call must wait for, or fail with.
    fault: Option<PendingFault>,
}

type PendingFault = Pin<Box<dyn Future<Output = Result<(), Error>> + Send + Sync>>;

impl<S: Clone> Clone for Boundary<S> {
    #[inline]
    fn clone(&self) -> Self {
        self.map(S::clone)
    }
}

impl<S> Boundary<S> {
    #[inline]
    pub(super) fn new(inner: S, command: Command, parts: Parts) -> Self {
        // A stack is built from the inside out.
        if parts != Parts::GUARDS {
            command.0.innermost_part.get_or_init(|| parts);
        }
        Self {
            inner,
            command,
            parts,
            fault: None,
        }
    }

    /// The same boundary, over another service.
    #[inline]
    pub(super) fn map<T>(&self, inner: impl FnOnce(&S) -> T) -> Boundary<T> {
        Boundary {
            inner: inner(&self.inner),
            command: self.command.clone(),
            parts: self.parts,
            fault: None,
        }
    }

    /// A fault comes before `call`, which a pool runs where it may block.
    #[cold]
    fn poll_fault(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let command = &self.command.0;
        let is_innermost =
            self.parts == Parts::GUARDS || command.innermost_part.get() == Some(&self.parts);
        if self.fault.is_none()
            && is_innermost
            && let Some(fault) = command.experiment.draw(self.command.key())
        {
            let stay = Stay::begin(&self.command, self.parts);
            self.fault = Some(Box::pin(async move {
                let _running = stay;
                fault.suffer().await
            }));
        }
        let Some(fault) = &mut self.fault else {
            return Poll::Ready(Ok(()));
        };
        let result = ready!(fault.as_mut().poll(cx));
        self.fault = None;
        Poll::Ready(result)
    }
}

impl<S, Req> Service<Req> for Boundary<S>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = BoundaryFuture<S, Req>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.command.0.experiment.is_on() || self.fault.is_some() {
            return self.poll_fault(cx);
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let stay = Stay::begin(&self.command, self.parts);
        let _counting = stay.hide_command();
        let call = Dispatch::start(&mut self.inner, request);
        BoundaryFuture { call, stay }
    }
}

pin_project! {
    /// The future of a [`Boundary`] service.
    pub(super) struct BoundaryFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        call: Dispatch<S, Req>,
        stay: Stay,
    }
}

impl<S, Req> Future for BoundaryFuture<S, Req>
where
    S: Service<Req>,
    S::Error: Into<BoxError> + 'static,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let _counting = this.stay.hide_command();
        let result = ready!(watch_for_panic!(this.call.poll(cx), this.stay.end()));
        if result.is_ok() {
            this.stay.end();
        }
        Poll::Ready(result.map_err(|error| {
            this.stay.end_with_work();
            error.within(&this.stay.recorder.name)
        }))
    }
}

/// One call's time below the boundary.
struct Stay {
    recorder: Arc<Recorder>,
    /// It is among the command's running calls.
    is_running: Flag,
    is_below_all_layers: Flag,
}

impl Stay {
    #[inline]
    fn begin(command: &Command, parts: Parts) -> Self {
        let recorder = command.0.recorder.clone();
        let is_running = parts.overlaps(Parts::BULKHEAD);
        if is_running {
            let now = Stacked::outside().map_or_else(Timestamp::now, |it| it.started);
            // In a hang no call ends, so those that begin must tell the log.
            recorder
                .concurrency
                .advance_and(now, || command.report_hang(now));
            recorder.concurrency.enter();
        }
        Self {
            recorder,
            is_running: Flag::new(is_running),
            is_below_all_layers: Flag::new(parts == Parts::GUARDS),
        }
    }

    /// Below all of a command's layers, any call to it is a new one.
    #[inline]
    fn hide_command(&self) -> impl Sized + use<> {
        self.is_below_all_layers
            .get()
            .then(|| Counting::NOBODY.set())
    }

    #[inline]
    fn end(&mut self) {
        if std::mem::replace(&mut self.is_running, Flag::new(false)).get() {
            self.recorder.concurrency.leave();
        }
    }

    /// Work that goes on without its caller is still running.
    #[cold]
    fn end_with_work(&mut self) {
        match Unfinished::reported().filter(|_| self.is_running.get()) {
            Some(work) => {
                self.is_running = Flag::new(false);
                let recorder = self.recorder.clone();
                work.hold(OnDrop(move || recorder.concurrency.leave()));
            }
            None => self.end(),
        }
    }
}

impl Drop for Stay {
    #[inline]
    fn drop(&mut self) {
        if self.is_running.get() {
            self.end_with_work();
        }
    }
}
