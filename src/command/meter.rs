//! The top of a command's layers, where each call is counted exactly once.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::Service;

use crate::{
    Error,
    context::{Marker, Parts},
    metrics::{Event, LogEntry, Receipt, Recorder},
    support::{Lease, Striped, Timestamp, always_ready, opaque_debug, watch_for_panic},
};

/// Counts the calls through a command's layers, unless one of them further out does.
#[derive(Clone, Debug)]
pub struct Metered<S> {
    /// One of this crate's services, so always ready.
    pub(super) inner: S,
    pub(super) recorder: Striped<Recorder>,
    pub(super) parts: Parts,
}

impl<S, Req> Service<Req> for Metered<S>
where
    S: Service<Req, Error = Error>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = MeteredFuture<S::Future>;

    always_ready!();

    #[inline(always)]
    fn call(&mut self, request: Req) -> Self::Future {
        let before = Marker::before(self.recorder.id, self.parts);
        let mut meter = Meter((!before.has_entered(Parts::GUARDS)).then(|| {
            let started = Timestamp::now();
            self.recorder.concurrency.advance(started);
            Reading {
                recorder: self.recorder.lease(),
                started,
                log: self.recorder.log_call(started),
                has_fallback: before.has_entered(Parts::FALLBACK),
            }
        }));
        let marker = before.and(self.parts);
        let _marker = marker.set();
        let call = watch_for_panic!(self.inner.call(request), meter.record_panic());
        MeteredFuture {
            call,
            meter,
            marker,
        }
    }
}

pin_project! {
    /// The future of a [`Metered`] service.
    pub struct MeteredFuture<F> {
        #[pin]
        call: F,
        meter: Meter,
        marker: Marker,
    }
}

opaque_debug!(MeteredFuture<F>);

impl<F, T> Future for MeteredFuture<F>
where
    F: Future<Output = Result<T, Error>>,
{
    type Output = Result<T, Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let marker = this.marker.set();
        let result = ready!(watch_for_panic!(
            this.call.poll(cx),
            this.meter.record_panic()
        ));
        drop(marker);
        let Some(reading) = this.meter.0.take() else {
            return Poll::Ready(result);
        };
        let now = Timestamp::now();
        let event = Event::of_ended(reading.started, now, result.as_ref().err());
        reading.record(now, event);
        Poll::Ready(result.map_err(|error| reading.pass_on(now, event, error)))
    }
}

/// Holds a call's [`Reading`] until it is recorded, which a drop does too.
struct Meter(Option<Reading>);

struct Reading {
    recorder: Lease<Recorder>,
    started: Timestamp,
    log: Option<LogEntry>,
    has_fallback: bool,
}

impl Reading {
    #[inline]
    fn record(&self, now: Timestamp, event: Event) {
        self.recorder
            .record_end(self.started, now, event, self.log.as_ref());
    }

    #[cold]
    fn pass_on(self, now: Timestamp, event: Event, error: Error) -> Error {
        let Self {
            recorder,
            log,
            has_fallback,
            ..
        } = self;
        if !has_fallback && event != Event::BadRequest {
            recorder.record(now, Event::FallbackMissing, log.as_ref());
        }
        error.counted(
            &recorder.name,
            Receipt {
                command: recorder.id,
                log,
            },
        )
    }
}

impl Meter {
    #[cold]
    fn record_panic(&mut self) {
        if let Some(reading) = self.0.take() {
            reading.record(Timestamp::now(), Event::Failure);
        }
    }
}

impl Drop for Meter {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(reading) = &self.0 {
            reading.record(Timestamp::now(), Event::of_dropped(reading.started));
        }
    }
}
