//! A command's part in one call: its meter, breaker, timeout, rate limit and semaphore, in that order.

use std::{
    sync::{
        Arc,
        atomic::Ordering::{Acquire, Relaxed},
    },
    task::{Context, Poll, ready},
};

use super::{
    Command, boarding::Boarding, experiment::PendingFault, meter::Meter, observing::ObservedCall,
    patience::Patience, start::Placement,
};
use crate::{
    call::{Alarm, Call, End, Guard, check_time_to_start},
    circuit_breaker::BreakerTicket,
    context::{Mark, Report, Sharing, Unfinished},
    error::{Error, Knob},
    judge::{ErrorKind, History},
    metrics::Parts,
    rate_limit::Pass,
    semaphore::Permit,
    support::{Nanos, Timestamp},
};

pub(super) struct CommandGuard {
    pub(super) command: Command,
    /// All of the command's layers, or a single one.
    pub(super) parts: Parts,
    /// The work runs on a pool, or may have to finish after its caller has gone.
    pub(super) is_apart: bool,
    /// The work goes to a pool, which is then the bulkhead.
    pub(super) is_pooled: bool,
    pub(super) boarding: Option<Arc<Boarding>>,
    is_patient: bool,
    is_observing: bool,
}

#[derive(Default)]
pub(super) struct Holdings {
    pub(super) meter: Meter,
    pub(super) ticket: BreakerTicket,
    pass: Pass,
    pub(super) permit: Permit,
    /// The call has its permit or its thread, so only an experiment can still delay it.
    is_sent: bool,
    extras: Option<Box<Extras>>,
}

/// What few calls hold. It is boxed, so that the others need not move or drop it.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) patience: Option<Patience>,
    fault: Option<PendingFault>,
    watch: Option<Box<ObservedCall>>,
}

impl Holdings {
    pub(super) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }
}

impl CommandGuard {
    #[inline(always)]
    pub(super) fn new(command: Command, parts: Parts, placement: Placement) -> Self {
        let (inner, is_observing) = (&*command.0, command.is_observing());
        let (is_pooled, may_finish) = match placement {
            Placement::InCallersFuture => (false, false),
            Placement::OnPool => (!is_observing, false),
            Placement::AsSettingsSay => (
                inner.uses_pool.load(Acquire),
                inner.may_finish.load(Relaxed),
            ),
        };
        let is_patient =
            Sharing::current().is_patient() && parts != Parts::TIMEOUT && !is_observing;
        Self {
            boarding: is_pooled
                .then(|| Boarding::if_needed(&command, parts, is_patient))
                .flatten(),
            command,
            parts,
            is_apart: is_pooled || may_finish,
            is_pooled,
            is_patient,
            is_observing,
        }
    }

    /// A command that only observes does not even keep to its caller's deadline.
    #[inline]
    fn keeps_time(&self) -> bool {
        self.parts.overlaps(Parts::TIMEOUT) && !self.is_observing
    }

    #[cold]
    fn watch(&self, held: &mut Holdings, call: &mut Call) {
        let is_counted = !held.meter.is_counted_outside();
        match (&mut held.extras().watch, self.command.0.observer.get()) {
            (Some(watch), _) => watch.note_time(call),
            (watch, observer) => {
                *watch = observer.map(|it| ObservedCall::begin(it, self.parts, is_counted));
            }
        }
    }

    #[inline(always)]
    pub(super) fn poll_bulkhead(
        &self,
        held: &mut Holdings,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let inner = &*self.command.0;
        if self.parts.overlaps(Parts::BULKHEAD) {
            ready!(
                held.pass
                    .poll_take(&inner.limiter, self.is_patient, call, cx)
            )?;
            if !self.is_pooled {
                ready!(held.permit.poll_take(&inner.permits, None, call, cx))?;
            }
        }
        Poll::Ready(Ok(()))
    }

    /// The last step of admission: uses up the call's place in the rate, counts it as running, and
    /// waits out any injected fault.
    #[inline(always)]
    pub(super) fn poll_send(
        &self,
        held: &mut Holdings,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let command = &self.command;
        if self.is_pooled {
            match &self.boarding {
                Some(boarding) => boarding.hold(&mut held.pass),
                None => held.pass.send(&command.0.limiter),
            }
            // The pool reports the whole wait.
            Report::clear();
            return Poll::Ready(Ok(()));
        }
        if !std::mem::replace(&mut held.is_sent, true) && self.parts.overlaps(Parts::BULKHEAD) {
            held.pass.send(&command.0.limiter);
            command.note_running(call.started());
            if call.has_been_pending && !self.is_patient {
                command.0.waits.record(Timestamp::now() - call.started());
            }
        }
        match command.0.experiment.is_on() || held.extras.is_some() {
            true => self.poll_fault(held, cx),
            false => Poll::Ready(Ok(())),
        }
    }

    #[cold]
    fn poll_fault(&self, held: &mut Holdings, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        (self.command).poll_fault(self.parts, &mut held.extras().fault, cx)
    }

    /// Starts a patient call's time once it has its thread. Returns whether the call's time runs.
    #[cold]
    fn follow_boarding(&self, boarding: &Boarding, held: &mut Holdings, call: &mut Call) -> bool {
        if self.is_patient
            && !held.is_sent
            && let Some(sent_at) = boarding.sent_at()
        {
            held.is_sent = true;
            call.restart(sent_at);
            call.timeout = call.timeout.min(boarding.timeout);
        }
        held.is_sent || !self.is_patient
    }
}

impl Guard for CommandGuard {
    type Held = Holdings;
    type Timer = Alarm;

    #[inline]
    fn timeout(&self) -> Option<(Nanos, &'static Knob)> {
        let timeout = match self.is_patient {
            true => Nanos::FOREVER,
            false => self.command.current_timeout(),
        };
        self.keeps_time()
            .then_some((timeout, Command::TIMEOUT_KNOB))
    }

    #[inline(always)]
    fn mark(&self, held: &mut Holdings, call: &mut Call) -> Option<Mark> {
        let mark = held.meter.mark(&self.command, self.parts, call);
        if self.is_observing {
            self.watch(held, call);
        }
        Some(mark)
    }

    #[inline(always)]
    fn poll_admit(
        &self,
        held: &mut Holdings,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if self.is_patient {
            return self.poll_admit_patiently(held, call, cx);
        }
        if self.parts.overlaps(Parts::BREAKER) {
            ready!((self.command.0.breaker).poll_admit(&mut held.ticket, call, cx))?;
        }
        if self.keeps_time() {
            check_time_to_start(call, Command::TIMEOUT_KNOB)?;
        }
        held.meter.check_open_streams(&self.command)?;
        ready!(self.poll_bulkhead(held, call, cx))?;
        self.poll_send(held, call, cx)
    }

    #[inline]
    fn on_pending(&self, held: &mut Holdings, call: &mut Call) -> Result<(), Error> {
        let inner = &*self.command.0;
        if let Some(boarding) = &self.boarding
            && !self.follow_boarding(boarding, held, call)
        {
            return Ok(());
        }
        inner.breaker.on_pending(&mut held.ticket, call)?;
        held.permit.on_pending(&inner.permits, call)
    }

    #[inline]
    fn poll_beside(&self, held: &mut Holdings, call: &Call, cx: &mut Context<'_>) {
        if let Some(watch) = held.extras.as_mut().and_then(|it| it.watch.as_mut()) {
            watch.follow(call, cx);
        }
    }

    fn interpret(&self, error: Error) -> Error {
        error.within(self.command.name())
    }

    fn history(&self) -> Option<History> {
        self.command.0.breaker.history()
    }

    #[inline(always)]
    fn settle(&self, held: &mut Holdings, call: &mut Call, end: &mut End) {
        let (command, inner) = (&self.command, &*self.command.0);
        if let Some(boarding) = &self.boarding {
            self.follow_boarding(boarding, held, call);
            held.pass = boarding
                .take_back()
                .unwrap_or_else(|| std::mem::take(&mut held.pass));
        }
        // Before the permit, whose release sends the next call.
        held.pass.settle(&inner.limiter, call, end);
        // While the call is still among the running ones, as it was in the buckets that have passed.
        (inner.recorder.peak).advance(call.ended(), || command.running());
        held.permit.settle(&inner.permits, call, end);
        if self.parts.overlaps(Parts::BREAKER) {
            inner.breaker.settle(&mut held.ticket, call, end);
        }
        if !end.is_success()
            && self.parts.overlaps(Parts::BULKHEAD)
            && inner.may_finish.load(Relaxed)
        {
            // Work that the command left to finish needs no permit of the layers further out.
            Unfinished::forget();
        }
        if end.verdict.kind == Some(ErrorKind::Timeout) {
            end.edit_error(|error| error.with_timeout_advice(|| self.history()));
        }
        if let Some(watch) = held.extras.as_mut().and_then(|it| it.watch.take()) {
            watch.settle(call, end);
        }
        held.meter.settle(command, call, end);
    }
}
