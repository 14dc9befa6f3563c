//! A counting semaphore whose limit can change while permits are out.

use std::{
    collections::BTreeMap,
    ops::RangeInclusive,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use super::{adaptive::Limit, permit::Permit};
use crate::{
    call::Admission,
    error::{Error, Knob, Reason},
    judge::ErrorKind,
    settings::{Resolved, table},
    support::{
        AtomicNanos,
        sync::{
            Mutex, MutexGuard,
            atomic::{AtomicUsize, Ordering},
            lock,
        },
    },
};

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
    queue: Mutex<Queue>,
}

#[derive(Debug, Default)]
struct Queue {
    /// By order of arrival. A waiter that is no longer here has been given a permit.
    waiters: BTreeMap<u64, Waker>,
    next_place: u64,
}

impl Permits {
    pub(super) fn bare(limit: usize) -> Self {
        Self {
            admission: Admission::new(ErrorKind::SemaphoreRejected),
            is_bare: true,
            state: AtomicUsize::new(0),
            limit: Limit::fixed(limit.min(HAS_WAITERS)),
            max_wait: AtomicNanos::new(table::MAX_WAIT.built_in()),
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

    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.limit.get()
    }

    /// Running calls keep their permits when the limit falls below their number.
    pub(crate) fn configure(&self, settings: &Resolved) {
        self.max_wait.set(settings.get(&table::MAX_WAIT));
        let limit = settings.get(&table::MAX_CONCURRENT);
        if settings.get(&table::ADAPTIVE_ENABLED) {
            self.limit.adapt(limit, settings.adaptive_bounds());
        } else {
            self.limit.fix(limit);
        }
        self.serve_waiters(lock(&self.queue));
    }

    pub(super) fn adapt(&self, bounds: RangeInclusive<usize>) {
        self.limit.adapt(self.limit(), bounds);
        self.serve_waiters(lock(&self.queue));
    }

    /// Takes a permit, unless all are out or anyone waits.
    #[inline]
    pub(super) fn try_take(&self) -> bool {
        self.take(usize::MAX)
    }

    /// Takes a permit if the bits of the state in `mask` are below the limit.
    #[inline]
    fn take(&self, mask: usize) -> bool {
        let limit = self.limit();
        let one_more = |state: usize| (state & mask < limit).then(|| state + 1);
        self.state
            .fetch_update(Ordering::Acquire, Ordering::Relaxed, one_more)
            .is_ok()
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
        while !queue.waiters.is_empty() && self.take(!HAS_WAITERS) {
            served.extend(queue.waiters.pop_first().map(|(_, waker)| waker));
        }
        if queue.waiters.is_empty() {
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
        let reason = Reason::Full {
            limit: self.limit(),
            what: "calls are running",
            knob: self.knob(),
        };
        Error::refusal(ErrorKind::SemaphoreRejected, reason)
    }
}

/// A place in the queue, which becomes a [`Permit`].
pub(super) struct Waiter {
    permits: Option<Arc<Permits>>,
    place: u64,
}

impl Waiter {
    /// `None` if the queue is full.
    pub(super) fn enqueue(permits: &Arc<Permits>) -> Option<Self> {
        let mut queue = lock(&permits.queue);
        if queue.waiters.len() >= MAX_WAITERS {
            return None;
        }
        let place = queue.next_place;
        queue.next_place += 1;
        queue.waiters.insert(place, Waker::noop().clone());
        permits.state.fetch_or(HAS_WAITERS, Ordering::Relaxed);
        // A permit may have come back before the flag went up.
        permits.serve_waiters(queue);
        Some(Self {
            permits: Some(permits.clone()),
            place,
        })
    }
}

impl Future for Waiter {
    type Output = Permit;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Permit> {
        let permits = self.permits.as_ref().expect("polled after completion");
        if let Some(waker) = lock(&permits.queue).waiters.get_mut(&self.place) {
            waker.clone_from(cx.waker());
            return Poll::Pending;
        }
        Poll::Ready(Permit::new(
            &self.permits.take().expect("checked above"),
            true,
        ))
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let Some(permits) = self.permits.take() else {
            return;
        };
        let mut queue = lock(&permits.queue);
        let waker = queue.waiters.remove(&self.place);
        permits.serve_waiters(queue);
        if waker.is_none() {
            permits.release();
        }
    }
}
