//! The settings and permits that a fallback's calls share.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use crate::{
    Error, ErrorKind,
    context::{Deadline, Marker, Parts},
    error::Reason,
    metrics::{Event, Recorder},
    settings::{Resolved, table},
    support::{AtomicNanos, Id, Striped, Timestamp},
};

#[derive(Debug)]
#[allow(unreachable_pub, reason = "sealed: named only by `Strategy`")]
pub struct Limits {
    pub(super) enabled: AtomicBool,
    pub(super) max_running: AtomicUsize,
    pub(super) timeout: AtomicNanos,
    /// These two bound a last-good store.
    pub(super) max_stored: AtomicUsize,
    pub(super) max_age: AtomicNanos,
    running: AtomicUsize,
    /// Present when the fallback is a command's.
    recorder: Option<Striped<Recorder>>,
}

impl Limits {
    pub(crate) fn new(recorder: Option<Striped<Recorder>>) -> Self {
        Self {
            enabled: table::FALLBACK_ENABLED.built_in().into(),
            max_running: table::FALLBACK_MAX_CONCURRENT.built_in().into(),
            timeout: AtomicNanos::new(table::FALLBACK_TIMEOUT.built_in()),
            max_stored: table::LAST_GOOD_MAX_ENTRIES.built_in().into(),
            max_age: AtomicNanos::new(table::LAST_GOOD_MAX_AGE.built_in()),
            running: AtomicUsize::new(0),
            recorder,
        }
    }

    pub(crate) fn configure(&self, settings: &Resolved) {
        self.enabled
            .store(settings.get(&table::FALLBACK_ENABLED), Relaxed);
        self.max_running
            .store(settings.get(&table::FALLBACK_MAX_CONCURRENT), Relaxed);
        self.timeout.set(settings.get(&table::FALLBACK_TIMEOUT));
        self.max_stored
            .store(settings.get(&table::LAST_GOOD_MAX_ENTRIES), Relaxed);
        self.max_age.set(settings.get(&table::LAST_GOOD_MAX_AGE));
    }

    pub(crate) fn running(&self) -> usize {
        self.running.load(Relaxed)
    }

    /// The command whose fallback this is.
    pub(crate) fn command(&self) -> Option<Id> {
        self.recorder.as_ref().map(|recorder| recorder.id)
    }

    pub(super) fn acquire(self: &Arc<Self>) -> Result<Permit, Error> {
        let limit = self.max_running.load(Relaxed);
        match self.running.fetch_update(Relaxed, Relaxed, |running| {
            (running < limit).then(|| running + 1)
        }) {
            Ok(_) => Ok(Permit(self.clone())),
            Err(_) => Err(Error::new(
                ErrorKind::FallbackRejected,
                Reason::Full {
                    limit,
                    what: "fallbacks are running",
                    setting: &table::FALLBACK_MAX_CONCURRENT,
                },
            )),
        }
    }

    pub(super) fn record(&self, error: &Error, event: Event) {
        let Some(recorder) = &self.recorder else {
            return;
        };
        if error.receipt().is_some() || !Marker::is_counted_outside(recorder.id) {
            recorder.record_after(error, event);
        } else if !matches!(event, Event::FallbackMissing | Event::ExceptionThrown) {
            // The layer that counts the call adds those two.
            recorder.count(Timestamp::now(), event, 1);
        }
    }
}

pub(super) struct Permit(Arc<Limits>);

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
    }
}

/// Tells a command that it has a fallback, and saves an async one some of the caller's time.
#[derive(Clone, Copy)]
pub(crate) struct Standby {
    marker: Marker,
    deadline: Deadline,
}

impl Standby {
    /// What the guarded call must run under while a fallback, perhaps `command`'s, stands by.
    #[inline(always)]
    pub(crate) fn new(command: Option<Id>, is_async: bool) -> Self {
        Self {
            marker: command.map_or_else(Marker::current, |command| {
                // One command's fallbacks may be chained, and still serve one call.
                Marker::before(command, Parts::NONE).and(Parts::FALLBACK)
            }),
            deadline: if is_async {
                Deadline::current().with_headroom()
            } else {
                Deadline::NONE
            },
        }
    }

    #[inline(always)]
    pub(crate) fn enter<R>(self, is_async: bool, work: impl FnOnce() -> R) -> R {
        let _marker = self.marker.set();
        if is_async && self.deadline.is_set() {
            self.deadline.enter(work)
        } else {
            work()
        }
    }
}
