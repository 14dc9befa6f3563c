//! The bottom of a command's layers, where the user's own code begins.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use crate::{
    call::Dispatch,
    context::{Counting, Stacked},
    error::Error,
    metrics::{Parts, Recorder},
    support::{Flag, Timestamp, always_ready, opaque_debug, watch_for_panic},
};

/// Counts the calls that are running, and makes a nested command's error a plain failure.
#[derive(Clone, Debug)]
pub struct Boundary<S> {
    pub(super) inner: S,
    pub(super) recorder: Arc<Recorder>,
    /// The layers that it is the bottom of.
    pub(super) parts: Parts,
}

impl<S, Req> Service<Req> for Boundary<S>
where
    S: Service<Req> + Clone,
    S::Error: Into<BoxError> + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = BoundaryFuture<S, Req>;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let stay = Stay::begin(self.recorder.clone(), self.parts);
        let _counting = stay.hide_command();
        let call = Dispatch::start(&mut self.inner, request);
        BoundaryFuture { call, stay }
    }
}

pin_project! {
    /// The future of a [`Boundary`] service.
    pub struct BoundaryFuture<S, Req>
    where
        S: Service<Req>,
    {
        #[pin]
        call: Dispatch<S, Req>,
        stay: Stay,
    }
}

opaque_debug!(BoundaryFuture<S, Req> where S: Service<Req>);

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
        this.stay.end();
        Poll::Ready(result.map_err(|error| error.within(&this.stay.recorder.name)))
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
    fn begin(recorder: Arc<Recorder>, parts: Parts) -> Self {
        let is_running = parts.overlaps(Parts::BULKHEAD);
        if is_running {
            let now = Stacked::outside().map_or_else(Timestamp::now, |it| it.started);
            recorder.concurrency.advance(now);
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
}

impl Drop for Stay {
    #[inline]
    fn drop(&mut self) {
        self.end();
    }
}
