//! A counting semaphore whose limit can change while permits are out.

use std::{
    sync::atomic::AtomicBool,
    task::{Poll, Waker},
};

use super::{
    LimitChange,
    adaptive::{Bounds, Limit, Load, Moment},
};
use crate::{
    call::Admission,
    context::Deadline,
    error::{Error, Knob, Reason},
    judge::ErrorKind,
    settings::{Resolved, table},
    support::{
        AtomicNanos, Nanos, Timestamp,
        sync::{
            Mutex, MutexGuard,
            atomic::{AtomicUsize, Ordering},
            lock,
        },
    },
    waiting_room::{Caller, Precedence, Queue, Stay, Tasks, Terms, Ticket, Turn},
};

/// The most calls that wait, besides patient ones.
const MAX_WAITERS: usize = 10_000;

/// Set in [`Permits::state`] while anyone waits. It shares a word with the count, so that a release
/// cannot miss a waiter, and it is above any limit, so that a newcomer cannot pass one.
const HAS_WAITERS: usize = 1 << (usize::BITS - 1);

#[derive(Debug)]
pub(crate) struct Permits {
    /// The number of permits out, and [`HAS_WAITERS`].
    state: AtomicUsize,
    pub(super) limit: Limit,
    pub(crate) admission: Admission,
    /// It belongs to no command, and so reads no settings.
    is_bare: bool,
    pub(super) max_wait: AtomicNanos,
    pub(super) are_held_by_streams: AtomicBool,
    pub(super) precedence: Precedence,
    waiters: Mutex<Tasks>,
}

impl Permits {
    pub(super) fn bare(limit: usize) -> Self {
        Self {
            admission: Admission::new(ErrorKind::SemaphoreRejected),
            is_bare: true,
            state: AtomicUsize::new(0),
            limit: Limit::fixed(limit.min(HAS_WAITERS)),
            max_wait: AtomicNanos::new(table::MAX_WAIT.built_in()),
            are_held_by_streams: AtomicBool::new(false),
            precedence: Precedence::default(),
            waiters: Mutex::default(),
        }
    }

    /// It admits nothing until it is configured.
    pub(crate) fn of_command() -> Self {
        Self {
            is_bare: false,
            ..Self::bare(0)
        }
    }

    pub(crate) fn in_use(&self) -> usize {
        self.state.load(Ordering::Relaxed) & !HAS_WAITERS
    }

    pub(crate) fn waiting(&self) -> usize {
        lock(&self.waiters).room.len()
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.get()
    }

    pub(crate) fn last_limit_change(&self) -> Option<LimitChange> {
        self.limit.last_change()
    }

    /// Running calls keep their permits when the limit falls below their number.
    pub(crate) fn configure(&self, settings: &Resolved) {
        self.max_wait.set(settings.get(&table::MAX_WAIT));
        (self.are_held_by_streams).store(
            settings.get(&table::STREAMS_HOLD_PERMITS),
            Ordering::Relaxed,
        );
        if settings.get(&table::ADAPTIVE_ENABLED) {
            self.adapt(settings.chosen_limit(), settings);
        } else {
            self.limit.fix(settings.get(&table::MAX_CONCURRENT));
            self.serve_waiters(lock(&self.waiters));
        }
    }

    pub(super) fn adapt(&self, start: Option<usize>, settings: &Resolved) {
        let bounds = Bounds {
            least: settings.get_assigned(&table::ADAPTIVE_MIN),
            most: settings.get(&table::ADAPTIVE_MAX),
        };
        let has_timeout = !self.is_bare && settings.get(&table::TIMEOUT_ENABLED);
        let own_timeout = match has_timeout {
            true => settings.get(&table::TIMEOUT).into(),
            false => Nanos::ZERO,
        };
        self.limit.adapt(start, bounds, own_timeout);
        self.serve_waiters(lock(&self.waiters));
    }

    /// Takes a permit, unless all are out or anyone waits.
    #[inline]
    pub(super) fn try_take(&self) -> Option<Load> {
        match self.take(usize::MAX, self.limit.whole()) {
            Some(running) => Some(Load::of_calls(running)),
            None => self.ask_the_rule(),
        }
    }

    #[cold]
    fn ask_the_rule(&self) -> Option<Load> {
        self.limit.maximum()?;
        let moment = Moment {
            now: Timestamp::now(),
            running: self.in_use(),
            timeout: Deadline::current().timeout,
        };
        let before = self.limit();
        let load = (self.limit).record_full(moment, |limit| self.take(usize::MAX, limit));
        if self.limit() > before {
            self.serve_waiters(lock(&self.waiters));
        }
        load
    }

    /// Takes a permit if the bits of the state in `mask` are below `limit`. Gives how many are out.
    #[inline]
    fn take(&self, mask: usize, limit: usize) -> Option<usize> {
        let one_more = |state: usize| (state & mask < limit).then(|| state + 1);
        let before = (self.state).fetch_update(Ordering::Acquire, Ordering::Relaxed, one_more);
        Some((before.ok()? & !HAS_WAITERS) + 1)
    }

    #[inline]
    pub(super) fn release(&self) {
        if self.state.fetch_sub(1, Ordering::Release) & HAS_WAITERS != 0 {
            self.serve_waiters(lock(&self.waiters));
        }
    }

    #[cold]
    fn serve_waiters(&self, mut waiters: MutexGuard<'_, Tasks>) {
        let take = || self.take(!HAS_WAITERS, self.limit());
        waiters.serve(Timestamp::now(), self.needed(), take);
        if waiters.room.len() == 0 {
            self.state.fetch_and(!HAS_WAITERS, Ordering::Relaxed);
        }
        let wakers = waiters.take_wakers();
        drop(waiters);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// The kind of queue that calls get, and its number of places.
    fn queue(&self, max_wait: Nanos) -> (Queue, usize) {
        let places = if max_wait > Nanos::ZERO {
            MAX_WAITERS
        } else {
            0
        };
        (Queue::Fixed { max_wait }, places)
    }

    /// A time that nearly all calls end within.
    fn needed(&self) -> Nanos {
        self.admission.pace.needed()
    }

    pub(super) fn knob(&self) -> Knob {
        match self.limit.maximum() {
            None if self.is_bare => Knob::Code("SemaphoreBulkheadLayer::new"),
            _ if self.is_bare => Knob::Code("SemaphoreBulkheadLayer::adaptive_limit"),
            None => Knob::Setting(&table::MAX_CONCURRENT),
            Some(maximum) if self.limit() >= maximum => Knob::Setting(&table::ADAPTIVE_MAX),
            Some(_) => Knob::Setting(&table::ADAPTIVE_MIN),
        }
    }

    #[cold]
    pub(super) fn rejection(&self) -> Error {
        let limit = self.limit();
        let reason = match self.limit.maximum() {
            Some(maximum) if limit < maximum => Reason::Overloaded { limit },
            _ => Reason::Full {
                limit,
                what: "calls are running",
                knob: self.knob(),
            },
        };
        if self.limit.maximum().is_some() {
            self.limit.record_refusal();
        }
        Error::refusal(ErrorKind::SemaphoreRejected, reason)
    }

    /// A place in the waiting room, if there is one for `caller`.
    pub(super) fn enqueue(&self, now: Timestamp, caller: Caller, max_wait: Nanos) -> Option<Stay> {
        self.precedence.note(caller.priority);
        let (queue, places) = self.queue(max_wait);
        let has_queue = places > 0 || caller.is_patient();
        let extra_places = match has_queue {
            true => 0,
            false => (self.precedence.places_for(caller.priority, self.limit())).min(MAX_WAITERS),
        };
        let mut waiters = (has_queue || extra_places > 0).then(|| lock(&self.waiters))?;
        let terms = Terms {
            queue,
            places,
            extra_places,
            needed: self.needed(),
        };
        let stay = waiters.enter(now, caller, terms)?;
        self.state.fetch_or(HAS_WAITERS, Ordering::Relaxed);
        // A permit may have come back before the flag went up.
        self.serve_waiters(waiters);
        Some(stay)
    }

    pub(super) fn poll_turn(&self, ticket: Ticket, waker: &Waker) -> Poll<Turn> {
        lock(&self.waiters).poll(ticket, waker)
    }

    /// Gives a call that has waited briefly a permit beyond the limit, if nothing shows that the
    /// limit is needed.
    pub(super) fn give_benefit_of_doubt(&self, ticket: Ticket, max_wait: Nanos) {
        if let Some(maximum) = self.limit.maximum()
            && self.queue(max_wait).0.gives_benefit_of_doubt()
        {
            let mut waiters = lock(&self.waiters);
            waiters.serve_out_of_turn(ticket, || self.take(!HAS_WAITERS, maximum));
            self.serve_waiters(waiters);
        }
    }

    /// With [`Turn::Go`], the caller has a permit.
    pub(super) fn leave_queue(&self, ticket: Ticket) -> Turn {
        let mut waiters = lock(&self.waiters);
        let turn = waiters.leave(ticket);
        self.serve_waiters(waiters);
        turn
    }
}
