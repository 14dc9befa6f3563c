//! A counting semaphore whose limit can change while permits are out.

use std::task::Waker;

use super::{
    LimitChange,
    adaptive::{Bounds, Limit, Load, Moment},
    queue::{Place, Queue},
};
use crate::{
    call::{Admission, Precedence},
    context::{Deadline, Priority},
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
};

/// Of one priority and those above it, so that lower ones cannot fill the queue against it.
const MAX_WAITERS: usize = 10_000;

/// Set in [`Permits::state`] while anyone waits. It shares a word with the count, so that a release
/// cannot miss a waiter, and it is above any limit, so that a newcomer cannot pass one.
const HAS_WAITERS: usize = 1 << (usize::BITS - 1);

#[derive(Debug)]
pub(crate) struct Permits {
    /// The number of permits out, and [`HAS_WAITERS`].
    state: AtomicUsize,
    pub(super) limit: Limit,
    pub(super) admission: Admission,
    /// It belongs to no command, and so reads no settings.
    is_bare: bool,
    pub(super) max_wait: AtomicNanos,
    pub(super) precedence: Precedence,
    queue: Mutex<Queue>,
}

impl Permits {
    pub(super) fn bare(limit: usize) -> Self {
        Self {
            admission: Admission::new(ErrorKind::SemaphoreRejected),
            is_bare: true,
            state: AtomicUsize::new(0),
            limit: Limit::fixed(limit.min(HAS_WAITERS)),
            max_wait: AtomicNanos::new(table::MAX_WAIT.built_in()),
            precedence: Precedence::default(),
            queue: Mutex::default(),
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

    pub(crate) fn limit(&self) -> usize {
        self.limit.get()
    }

    pub(crate) fn last_limit_change(&self) -> Option<LimitChange> {
        self.limit.last_change()
    }

    /// Running calls keep their permits when the limit falls below their number.
    pub(crate) fn configure(&self, settings: &Resolved) {
        self.max_wait.set(settings.get(&table::MAX_WAIT));
        if settings.get(&table::ADAPTIVE_ENABLED) {
            self.adapt(settings.chosen_limit(), settings);
        } else {
            self.limit.fix(settings.get(&table::MAX_CONCURRENT));
            self.serve_waiters(lock(&self.queue));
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
        self.serve_waiters(lock(&self.queue));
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
            self.serve_waiters(lock(&self.queue));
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
            self.serve_waiters(lock(&self.queue));
        }
    }

    #[cold]
    fn serve_waiters(&self, mut queue: MutexGuard<'_, Queue>) {
        let mut served = Vec::new();
        while !queue.is_empty() && self.take(!HAS_WAITERS, self.limit()).is_some() {
            served.extend(queue.pop());
        }
        if queue.is_empty() {
            self.state.fetch_and(!HAS_WAITERS, Ordering::Relaxed);
        }
        drop(queue);
        served.into_iter().for_each(Waker::wake);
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

    /// A place in the queue, if there is one for a call of this priority.
    pub(super) fn enqueue(&self, priority: Priority, has_max_wait: bool) -> Option<Place> {
        self.precedence.note(priority);
        let places = match has_max_wait {
            true => MAX_WAITERS,
            false => self.precedence.places_for(priority, self.limit()),
        };
        let mut queue = (places > 0).then(|| lock(&self.queue))?;
        if queue.ahead_of(priority) >= places.min(MAX_WAITERS) {
            return None;
        }
        let place = queue.push(priority);
        self.state.fetch_or(HAS_WAITERS, Ordering::Relaxed);
        // A permit may have come back before the flag went up.
        self.serve_waiters(queue);
        Some(place)
    }

    pub(super) fn is_still_waiting(&self, place: Place, waker: &Waker) -> bool {
        let mut queue = lock(&self.queue);
        queue.waker(place).map(|it| it.clone_from(waker)).is_some()
    }

    /// Gives back the permit, if one has been taken for this place meanwhile.
    pub(super) fn leave_queue(&self, place: Place) {
        let mut queue = lock(&self.queue);
        let waker = queue.remove(place);
        self.serve_waiters(queue);
        if waker.is_none() {
            self.release();
        }
    }
}
