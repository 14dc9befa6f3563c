//! A counting semaphore whose limit can change while permits are out.

use std::{
    sync::atomic::AtomicBool,
    task::{Poll, Waker},
};

use super::{
    LimitChange,
    adaptive::{Adaptive, Bounds, Limit},
};
use crate::{
    call::Admission,
    context::{Priority, Sharing},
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
    waiting_room::{Caller, LineAge, Precedence, Queue, Stay, Tasks, Terms, Ticket, Turn},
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
    waiters: Mutex<Waiters>,
}

#[derive(Debug, Default)]
struct Waiters {
    tasks: Tasks,
    standing: LineAge,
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

    #[inline]
    pub(crate) fn in_use(&self) -> usize {
        self.state.load(Ordering::Relaxed) & !HAS_WAITERS
    }

    pub(crate) fn waiting(&self) -> usize {
        lock(&self.waiters).tasks.room.len()
    }

    pub(crate) fn limit(&self) -> usize {
        match self.limit.adaptive() {
            Some(adaptive) => adaptive.status(self.in_use()).0,
            None => self.limit.window(),
        }
    }

    /// The most that the limit can be under the present settings.
    pub(super) fn maximum(&self) -> usize {
        (self.limit.adaptive()).map_or_else(|| self.limit.window(), Adaptive::maximum)
    }

    pub(crate) fn last_limit_change(&self) -> Option<LimitChange> {
        self.limit.adaptive()?.status(self.in_use()).1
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
            least: settings.get_assigned(&table::ADAPTIVE_MIN).unwrap_or(1),
            most: settings.get(&table::ADAPTIVE_MAX),
        };
        let has_timeout = !self.is_bare && settings.get(&table::TIMEOUT_ENABLED);
        let own_timeout = has_timeout.then(|| settings.get(&table::TIMEOUT).into());
        self.limit.adapt(start, bounds, own_timeout);
        self.serve_waiters(lock(&self.waiters));
    }

    /// Takes a permit, unless all are out or anyone waits. Gives how many are out.
    #[inline]
    pub(super) fn try_take(&self) -> Option<usize> {
        let gives_way =
            || Sharing::current().is_patient() || Priority::current() == Priority::Sheddable;
        self.take(usize::MAX, self.limit.window_for(gives_way))
    }

    pub(super) fn take_regardless(&self) -> usize {
        let load = (self.state.fetch_add(1, Ordering::Acquire) & !HAS_WAITERS) + 1;
        if let Some(adaptive) = self.limit.adaptive().filter(|_| self.is_cut_and_full()) {
            adaptive.record_full(Timestamp::now(), load);
        }
        load
    }

    /// Whether an adaptive limit has been cut, and is reached. It takes no lock.
    pub(crate) fn is_cut_and_full(&self) -> bool {
        self.limit.adaptive().is_some_and(Adaptive::is_cut) && self.in_use() >= self.limit.window()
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
    fn serve_waiters(&self, mut waiters: MutexGuard<'_, Waiters>) {
        let (now, tasks) = (Timestamp::now(), &mut waiters.tasks);
        tasks.serve_each(now, self.needed(now), |ticket| {
            self.take(!HAS_WAITERS, self.limit.window_for(|| ticket.gives_way()))
        });
        let (is_empty, wakers) = (tasks.room.len() == 0, tasks.take_wakers());
        if is_empty {
            self.state.fetch_and(!HAS_WAITERS, Ordering::Relaxed);
        } else if let Some(adaptive) = self.limit.adaptive() {
            adaptive.record_full(now, self.in_use());
        }
        drop(waiters);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// A time that nearly all calls end within.
    fn needed(&self, now: Timestamp) -> Nanos {
        match self.limit.adaptive() {
            Some(adaptive) => adaptive.needed(now),
            None => self.admission.pace.needed(),
        }
    }

    pub(super) fn knob(&self) -> Knob {
        match self.limit.adaptive().map(Adaptive::maximum) {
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
        let reason = match self.limit.adaptive() {
            Some(adaptive) if self.in_use() < adaptive.maximum() => Reason::Overloaded {
                limit: self.limit.window(),
            },
            _ => Reason::Full {
                limit,
                what: match self.are_held_by_streams.load(Ordering::Relaxed) {
                    true => "calls are running or have unread streams",
                    false => "calls are running",
                },
                knob: self.knob(),
            },
        };
        Error::refusal(ErrorKind::SemaphoreRejected, reason)
    }

    /// A place in the waiting room, if there is one for `caller`.
    pub(super) fn enqueue(&self, now: Timestamp, caller: Caller, max_wait: Nanos) -> Option<Stay> {
        self.precedence.note(caller.priority);
        // The maximum is the user's own limit, and rejects as a fixed one does.
        let adaptive = (self.limit.adaptive()).filter(|it| self.in_use() < it.maximum());
        adaptive.inspect(|it| it.record_full(now, self.in_use()));
        let measured = adaptive.filter(|_| max_wait == Nanos::ZERO);
        let places = match measured.is_some() || max_wait > Nanos::ZERO {
            true => MAX_WAITERS,
            false => 0,
        };
        let has_queue = places > 0 || caller.is_patient();
        let extra_places = match has_queue {
            true => 0,
            false => (self.precedence.places_for(caller.priority, self.limit())).min(MAX_WAITERS),
        };
        let mut waiters = (has_queue || extra_places > 0).then(|| lock(&self.waiters))?;
        let Waiters { tasks, standing } = &mut *waiters;
        let queue = measured.map_or(Queue::Fixed { max_wait }, |adaptive| {
            let is_empty = tasks.room.len() == tasks.room.patient();
            let lasts = standing.has_lasted(now, is_empty, adaptive.timeout());
            let has_evidence = lasts && adaptive.has_evidence(now);
            Queue::Measured { has_evidence }
        });
        let terms = Terms {
            queue,
            places,
            extra_places,
            needed: self.needed(now),
        };
        let Some(stay) = tasks.enter(now, caller, terms) else {
            standing.record_refusal(now);
            return None;
        };
        // A wait that the user has set has no glances at which to give the benefit of the doubt.
        if let Some(adaptive) = adaptive.filter(|_| measured.is_none() && !caller.is_patient())
            && adaptive.excuses(now, Nanos::FOREVER, caller.time_left)
        {
            self.excuse(adaptive, now, tasks, stay.ticket);
        }
        self.state.fetch_or(HAS_WAITERS, Ordering::Relaxed);
        // A permit may have come back before the flag went up.
        self.serve_waiters(waiters);
        Some(stay)
    }

    pub(super) fn poll_turn(&self, ticket: Ticket, waker: &Waker) -> Poll<Turn> {
        lock(&self.waiters).tasks.poll(ticket, waker)
    }

    /// Gives a call that has waited a permit beyond the limit, if nothing shows that the limit is
    /// needed.
    pub(super) fn give_benefit_of_doubt(&self, ticket: Ticket, caller: Caller, came: Timestamp) {
        let Some(adaptive) = self.limit.adaptive().filter(|_| !caller.is_patient()) else {
            return;
        };
        let (mut waiters, now) = (lock(&self.waiters), Timestamp::now());
        if adaptive.excuses(now, now - came, caller.time_left) {
            self.excuse(adaptive, now, &mut waiters.tasks, ticket);
        }
        self.serve_waiters(waiters);
    }

    fn excuse(&self, adaptive: &Adaptive, now: Timestamp, tasks: &mut Tasks, ticket: Ticket) {
        tasks.serve_out_of_turn(ticket, || {
            // At once, so that a standstill excuses only one call.
            adaptive.record_sent(now);
            self.take(!HAS_WAITERS, adaptive.maximum())
        });
    }

    /// With [`Turn::Go`], the caller has a permit.
    pub(super) fn leave_queue(&self, ticket: Ticket) -> Turn {
        let mut waiters = lock(&self.waiters);
        let turn = waiters.tasks.leave(ticket);
        self.serve_waiters(waiters);
        turn
    }
}
