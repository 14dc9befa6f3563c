//! The top of a command's layers, where each call is counted exactly once.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::Service;

use super::Command;
use crate::{
    call::Watch,
    context::{RequestScope, Transfer},
    error::Error,
    judge::{Ending, judge},
    metrics::{Event, LogEntry, Marker, Monitored, Parts, Receipt, Why},
    support::{Flag, Id, Timestamp, always_ready, watch_for_panic},
};

/// What to show as the cause when a call ends without an error value.
const PANICKED: &str = "the call panicked";
const LEFT: &str = "the caller stopped waiting";

/// Counts the calls through a command's layers, unless one of them further out does.
#[derive(Clone)]
pub(super) struct Metered<S> {
    /// One of this crate's services, so always ready.
    pub(super) inner: S,
    pub(super) command: Command,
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

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let (recorder, parts) = (self.command.recorder(), self.parts);
        let before = Marker::before(recorder.id, parts);
        let is_outermost = !before.has_entered(Parts::GUARDS);
        let is_in_scope = RequestScope::is_present();
        // If the timeout is inside, it reads the clock for both layers.
        let started = (is_in_scope || !parts.overlaps(Parts::TIMEOUT)).then(Timestamp::now);
        let log = started
            .filter(|_| is_outermost)
            .and_then(|now| recorder.log_call(now));
        let command = is_outermost.then(|| self.command.clone());
        let _marker = before.enter(parts);
        Watch::before_call();
        let record_panic = || {
            if let Some(command) = &command {
                let started = started.unwrap_or(Timestamp::NEVER);
                let now = record(command, started, Event::Failure, log.as_ref());
                command.explain(now, Event::Failure, PANICKED);
            }
        };
        let call = watch_for_panic!(self.inner.call(request), record_panic());
        let meter = Meter {
            command,
            watch: Watch::after_call(started),
            log,
            has_seen_scope: Flag::new(is_in_scope),
            has_fallback: Flag::new(before.has_entered(Parts::FALLBACK)),
        };
        MeteredFuture {
            call,
            meter,
            command: recorder.id,
            parts,
        }
    }
}

pin_project! {
    /// The future of a [`Metered`] service.
    pub(super) struct MeteredFuture<F> {
        #[pin]
        call: F,
        meter: Meter,
        command: Id,
        parts: Parts,
    }
}

impl<F, T> Future for MeteredFuture<F>
where
    F: Future<Output = Result<T, Error>>,
{
    type Output = Result<T, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (meter, before) = (this.meter, Marker::before(*this.command, *this.parts));
        meter.watch.before_poll();
        meter.catch_up(before);
        let marker = before.enter(*this.parts);
        let mut progress = watch_for_panic!(this.call.poll(cx), meter.record_panic());
        drop(marker);
        meter.watch.after_poll();
        match &mut progress {
            Poll::Ready(Ok(_)) => meter.record_success()?,
            Poll::Ready(Err(error)) => error.replace_with(|error| meter.record_error(error)),
            Poll::Pending => {}
        }
        progress
    }
}

/// Counts a call that ends now, and gives that time.
#[inline]
fn record(
    command: &Command,
    started: Timestamp,
    event: Event,
    log: Option<&LogEntry>,
) -> Timestamp {
    let now = Timestamp::now();
    command.before_counting(now);
    command
        .recorder()
        .record_end(started.min(now), now, event, log);
    now
}

fn cause_of_stream_end(event: Event) -> &'static str {
    match event {
        Event::Timeout => "the response stream stalled",
        Event::DeadlineExceeded => "the response stream passed its caller's deadline",
        Event::Cancelled => "the caller stopped reading the response stream",
        Event::BadRequest => "the response stream ended by the caller's fault",
        _ => "the response stream broke off, or ended in an error",
    }
}

/// Counts one call as it ends, which a drop does too.
struct Meter {
    /// `None` once the call is counted, or if a layer further out counts it.
    command: Option<Command>,
    watch: Watch,
    log: Option<LogEntry>,
    has_seen_scope: Flag,
    has_fallback: Flag,
}

impl Meter {
    /// Behind a `Buffer`, `call` ran on another task and saw nothing of its caller.
    #[inline]
    fn catch_up(&mut self, before: Marker) {
        if before.has_entered(Parts::FALLBACK) {
            self.has_fallback.set();
        }
        if before.has_entered(Parts::GUARDS) {
            self.command = None;
        }
        if let Some(command) = &self.command
            && !self.has_seen_scope.get()
            && RequestScope::is_present()
        {
            self.has_seen_scope.set();
            self.log = command.recorder().log_call(self.watch.started);
        }
    }

    fn record_with_cause<'a>(&self, command: &Command, event: Event, cause: impl Into<Why<'a>>) {
        let now = record(command, self.watch.started, event, self.log.as_ref());
        command.explain(now, event, cause);
    }

    #[inline]
    fn record_success(&mut self) -> Result<(), Error> {
        if let Some(stream) = self.watch.report.stream() {
            return self.follow_stream(&stream.clone());
        }
        if let Some(command) = self.command.take() {
            record(
                &command,
                self.watch.started,
                Event::Success,
                self.log.as_ref(),
            );
        }
        Ok(())
    }

    /// A stream's latency ends here, and its outcome is known when the stream ends.
    #[cold]
    fn follow_stream(&mut self, stream: &Transfer) -> Result<(), Error> {
        // Held until the stream ends, so that a keyed layer does not take the command for idle.
        let Some(command) = self.command.clone() else {
            return Ok(());
        };
        let recorder = command.recorder();
        let place = recorder
            .open_stream()
            .map_err(|refusal| self.record_error(refusal))?;
        recorder.record_time(self.watch.started, Timestamp::now(), Event::Success);
        self.command = None;
        let log = self.log.take();
        stream.on_stream_end(move |verdict| {
            drop(place);
            let (now, event) = (Timestamp::now(), Event::of(verdict));
            command.before_counting(now);
            command.recorder().record(now, event, log.as_ref());
            command.explain(now, event, cause_of_stream_end(event));
        });
        Ok(())
    }

    #[cold]
    fn record_error(&mut self, error: Error) -> Error {
        let Some(command) = self.command.take() else {
            return error;
        };
        let verdict = error.verdict().unwrap_or_else(|| {
            let history = command.circuit_breaker().history();
            error.judge(self.watch.timing(Timestamp::now()), Some(history))
        });
        self.record_with_cause(&command, Event::of(verdict), &error);
        Receipt::attach(
            error,
            command.0.recorder.clone(),
            self.log.take(),
            self.has_fallback.get(),
        )
    }

    #[cold]
    fn record_panic(&mut self) {
        if let Some(command) = self.command.take() {
            self.record_with_cause(&command, Event::Failure, PANICKED);
        }
    }

    #[cold]
    fn record_drop(&self, command: &Command) {
        let (timing, history) = (
            self.watch.timing(Timestamp::now()),
            command.circuit_breaker().history(),
        );
        let event = Event::of(judge(Ending::CallerLeft, timing, Some(history)));
        self.record_with_cause(command, event, LEFT);
    }
}

impl Drop for Meter {
    #[inline]
    fn drop(&mut self) {
        if let Some(command) = &self.command {
            self.record_drop(command);
        }
    }
}
