//! Counts each of a command's calls exactly once.

use super::Command;
use crate::{
    call::{Call, End},
    context::{Mark, RequestScope, Transfer},
    error::Error,
    metrics::{Event, LogEntry, Monitored, Parts, Receipt, Why},
    support::Timestamp,
};

#[derive(Default)]
pub(super) struct Meter {
    log: Option<LogEntry>,
    /// The command's other layers that the call has gone through on its way here.
    outside: Parts,
    has_seen_scope: bool,
}

impl Meter {
    /// Learns what is around the call, and gives the mark for what is inside it. It looks again at
    /// each poll, because behind a `Buffer` the call began on another task.
    #[inline(always)]
    pub(super) fn mark(&mut self, command: &Command, parts: Parts, call: &mut Call) -> Mark {
        let (id, started) = (command.recorder().id, call.started());
        let outside = parts.entered_before(id);
        self.outside = self.outside.and(outside);
        if RequestScope::is_present() && !self.has_seen_scope {
            self.open_log(command, started);
        }
        match parts {
            // Below all of a command's layers, any call to it is a new one.
            Parts::GUARDS => Mark::NOBODY,
            _ => outside.and(parts).mark(id),
        }
    }

    #[inline(never)]
    fn open_log(&mut self, command: &Command, started: Timestamp) {
        self.has_seen_scope = true;
        if !self.is_counted_outside() {
            self.log = command.recorder().log_call(started);
        }
    }

    /// Whether another of the command's layers, further out, counts the call.
    #[inline]
    pub(super) fn is_counted_outside(&self) -> bool {
        self.outside.overlaps(Parts::GUARDS)
    }

    /// Nothing tells beforehand whether a call will answer with a stream, and a call that has run
    /// cannot be refused. So all calls are refused while too many streams are open.
    #[inline]
    pub(super) fn check_open_streams(&self, command: &Command) -> Result<(), Error> {
        match self.is_counted_outside() {
            true => Ok(()),
            false => command.recorder().check_open_streams(),
        }
    }

    #[inline(always)]
    pub(super) fn settle(&mut self, command: &Command, call: &mut Call, end: &mut End) {
        if self.is_counted_outside() {
            return;
        }
        let (now, started) = (call.ended(), call.started());
        if !end.is_success() {
            self.count_other_end(command, started, now, end);
        } else if let Some(stream) = call.report.stream() {
            self.follow_stream(command, started, now, stream);
        } else {
            self.count(command, started, now, Event::Success);
        }
    }

    #[inline(always)]
    fn count(&self, command: &Command, started: Timestamp, now: Timestamp, event: Event) {
        command.before_counting(now);
        command.recorder().record_time(started, now, event);
        command.recorder().record(now, event, self.log.as_ref());
    }

    fn count_other_end(
        &mut self,
        command: &Command,
        started: Timestamp,
        now: Timestamp,
        end: &mut End,
    ) {
        // The command's breaker may be a layer further in, and has then judged the call.
        let judged = end.error.as_ref().and_then(Error::verdict);
        let event = Event::of(judged.unwrap_or(end.verdict));
        self.count(command, started, now, event);
        let why = match &end.error {
            Some(error) => Why::Error(error),
            None if end.is_panic() => Why::Words("the call panicked"),
            None => Why::Words("the caller stopped waiting"),
        };
        command.explain(now, event, why);
        let (recorder, log) = (&command.0.recorder, self.log.take());
        let has_fallback = self.outside.overlaps(Parts::FALLBACK);
        end.edit_error(|error| Receipt::attach(error, recorder, now, log, has_fallback));
    }

    /// A stream's latency ends here, and its outcome is known when the stream ends.
    #[cold]
    fn follow_stream(
        &mut self,
        command: &Command,
        started: Timestamp,
        now: Timestamp,
        stream: &Transfer,
    ) {
        let place = command.recorder().open_streams.take(usize::MAX);
        command.recorder().record_time(started, now, Event::Success);
        // The command is held until then, so that a keyed layer does not take it for idle.
        let (command, log) = (command.clone(), self.log.take());
        stream.on_stream_end(move |verdict| {
            drop(place);
            let (now, event) = (Timestamp::now(), Event::of(verdict));
            command.before_counting(now);
            command.recorder().record(now, event, log.as_ref());
            command.explain(now, event, cause_of_stream_end(event));
        });
    }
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
