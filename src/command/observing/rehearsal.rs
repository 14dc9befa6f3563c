//! The guard of a rehearsal, whose refusals and timeouts reach nobody.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use super::Observer;
use crate::{
    call::{Alarm, Call, End, Guard},
    circuit_breaker::{BreakerTicket, CircuitBreaker},
    command::Command,
    error::{Error, Knob},
    judge::History,
    metrics::Parts,
    rate_limit::{Limiter, Pass},
    semaphore::{Permit, Permits},
    settings::{Resolved, table},
    support::{AtomicNanos, Nanos},
};

/// A second set of a command's guards.
pub(super) struct RehearsalGuards {
    pub(super) breaker: CircuitBreaker,
    timeout: AtomicNanos,
    limiter: Limiter,
    permits: Arc<Permits>,
    pub(super) permits_stand_for_pool: AtomicBool,
    /// The command would leave work to finish after a timeout.
    pub(super) lets_finish: AtomicBool,
}

impl RehearsalGuards {
    pub(super) fn new(key: &Arc<str>) -> Self {
        Self {
            breaker: CircuitBreaker::quiet(key.clone()),
            timeout: AtomicNanos::new(Duration::MAX),
            limiter: Limiter::of_command(),
            permits: Arc::new(Permits::of_command()),
            permits_stand_for_pool: AtomicBool::new(false),
            lets_finish: AtomicBool::new(false),
        }
    }

    pub(super) fn configure(&self, settings: &Resolved, pool: Option<Resolved>) {
        self.breaker.configure(settings);
        self.limiter.configure(settings);
        self.timeout.set(settings.timeout());
        (self.lets_finish).store(!settings.get(&table::INTERRUPT_ON_TIMEOUT), Relaxed);
        self.permits_stand_for_pool.store(pool.is_some(), Relaxed);
        let for_pool = pool.map(|pool| settings.with_room_of(&pool));
        (self.permits).configure(for_pool.as_ref().unwrap_or(settings));
    }

    pub(super) fn timeout(&self, parts: Parts) -> Option<Nanos> {
        parts.overlaps(Parts::TIMEOUT).then(|| self.timeout.get())
    }
}

pub(super) struct Rehearsal {
    pub(super) observer: Arc<Observer>,
    pub(super) parts: Parts,
    /// The call would have waited until it was admitted, so only its timeout is rehearsed.
    pub(super) is_patient: bool,
}

impl Guard for Rehearsal {
    type Held = (BreakerTicket, Pass, Permit);
    type Timer = Alarm;

    fn timeout(&self) -> Option<(Nanos, &'static Knob)> {
        let timeout = self.observer.guards.timeout(self.parts)?;
        Some((timeout, Command::TIMEOUT_KNOB))
    }

    fn poll_admit(
        &self,
        (ticket, pass, permit): &mut Self::Held,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let guards = &self.observer.guards;
        if self.parts.overlaps(Parts::BREAKER) && !self.is_patient {
            ready!(guards.breaker.poll_admit(ticket, call, cx))?;
        }
        if self.parts.overlaps(Parts::BULKHEAD) && !self.is_patient {
            ready!(pass.poll_take(&guards.limiter, false, call, cx))?;
            ready!(permit.poll_take(&guards.permits, None, call, cx))?;
            pass.send(&guards.limiter);
        }
        Poll::Ready(Ok(()))
    }

    fn on_pending(&self, held: &mut Self::Held, call: &mut Call) -> Result<(), Error> {
        let (guards, (ticket, _, permit)) = (&self.observer.guards, held);
        guards.breaker.on_pending(ticket, call)?;
        permit.on_pending(&guards.permits, call)
    }

    fn history(&self) -> Option<History> {
        self.observer.guards.breaker.history()
    }

    fn settle(&self, (ticket, pass, permit): &mut Self::Held, call: &mut Call, end: &mut End) {
        let guards = &self.observer.guards;
        pass.settle(&guards.limiter, call, end);
        permit.settle(&guards.permits, call, end);
        guards.breaker.settle(ticket, call, end);
    }
}
