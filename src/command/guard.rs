//! A command's part in one call: its meter, breaker, timeout and semaphore, in that order.

use std::task::{Context, Poll, ready};

use super::{Command, experiment::PendingFault, meter::Meter};
use crate::{
    call::{Alarm, Call, End, Guard, check_time_to_start},
    circuit_breaker::Ticket,
    context::{Counting, Unfinished},
    error::{Error, Knob},
    judge::History,
    metrics::Parts,
    semaphore::Permit,
    support::Nanos,
};

pub(super) struct CommandGuard {
    pub(super) command: Command,
    /// All of the command's layers, or a single one.
    pub(super) parts: Parts,
    /// The work goes to a pool, which is then the bulkhead.
    pub(super) is_pooled: bool,
}

#[derive(Default)]
pub(super) struct Holdings {
    meter: Meter,
    ticket: Ticket,
    permit: Permit,
    fault: Option<PendingFault>,
}

impl Guard for CommandGuard {
    type Held = Holdings;
    type Timer = Alarm;

    #[inline]
    fn timeout(&self) -> Option<(Nanos, &'static Knob)> {
        let timeout = (self.command.current_timeout(), Command::TIMEOUT_KNOB);
        self.parts.overlaps(Parts::TIMEOUT).then_some(timeout)
    }

    #[inline]
    fn mark(&self, held: &mut Holdings, call: &mut Call) -> Option<Counting> {
        Some(held.meter.mark(&self.command, self.parts, call))
    }

    #[inline]
    fn poll_admit(
        &self,
        held: &mut Holdings,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let (command, inner) = (&self.command, &*self.command.0);
        if self.parts.overlaps(Parts::BREAKER) {
            ready!(inner.breaker.poll_admit(&mut held.ticket, call, cx))?;
        }
        if self.parts.overlaps(Parts::TIMEOUT) {
            check_time_to_start(call, Command::TIMEOUT_KNOB)?;
        }
        held.meter.check_open_streams(command)?;
        if self.is_pooled {
            return Poll::Ready(Ok(()));
        }
        if self.parts.overlaps(Parts::BULKHEAD) {
            ready!(held.permit.poll_take(&inner.permits, None, call, cx))?;
            command.note_running(call.started());
        }
        command.poll_fault(self.parts, &mut held.fault, cx)
    }

    #[inline]
    fn on_pending(&self, held: &mut Holdings, call: &mut Call) -> Result<(), Error> {
        let inner = &*self.command.0;
        inner.breaker.on_pending(&mut held.ticket, call)?;
        held.permit.on_pending(&inner.permits, call)
    }

    fn interpret(&self, error: Error) -> Error {
        error.within(self.command.name())
    }

    fn history(&self) -> Option<History> {
        self.command.0.breaker.history()
    }

    #[inline]
    fn settle(&self, held: &mut Holdings, call: &mut Call, end: &mut End) {
        let (command, inner) = (&self.command, &*self.command.0);
        // While the call is still among the running ones, as it was in the buckets that have passed.
        (inner.recorder.peak).advance(call.ended(), || command.running());
        held.permit.settle(&inner.permits, call, end);
        if !end.is_success() && self.parts.overlaps(Parts::BULKHEAD) && command.terms().is_some() {
            // Work that the command left to finish needs no permit of the layers further out.
            Unfinished::forget();
        }
        if self.parts.overlaps(Parts::BREAKER) {
            inner.breaker.settle(&mut held.ticket, call, end);
        }
        if end.error.is_some() {
            end.edit_error(|error| error.with_timeout_advice(|| self.history()));
        }
        held.meter.settle(command, call, end);
    }
}
