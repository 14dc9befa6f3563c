//! The settings and permits that a fallback's calls share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;

use crate::{
    Error, ErrorKind,
    context::{Deadline, Marker, Parts},
    error::Reason,
    metrics::{Event, Recorder},
    settings::{Resolved, Setting, SettingType, table},
    support::{Id, Nanos, Striped, Timestamp},
};

#[derive(Clone, Debug, Default)]
#[allow(unreachable_pub, reason = "sealed: named only by `Strategy`")]
pub struct Limits {
    /// What was set on the layer, which holds where no command says otherwise.
    pub(super) own: Values,
    shared: Arc<Shared>,
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(
    not(feature = "last-good"),
    allow(dead_code, reason = "only the store reads its bounds")
)]
pub(super) struct Values {
    pub(super) max_running: Option<usize>,
    pub(super) timeout: Option<Duration>,
    /// These two bound a last-good store.
    pub(super) max_stored: Option<usize>,
    pub(super) max_age: Option<Duration>,
}

/// What all of one command's fallbacks have in common.
#[derive(Debug, Default)]
struct Shared {
    is_disabled: AtomicBool,
    /// Only those that someone set.
    settings: ArcSwap<Values>,
    running: AtomicUsize,
    recorder: Option<Striped<Recorder>>,
}

impl Limits {
    pub(crate) fn of_command(recorder: Striped<Recorder>) -> Self {
        let shared = Arc::new(Shared {
            recorder: Some(recorder),
            ..Shared::default()
        });
        Self {
            own: Values::default(),
            shared,
        }
    }

    /// The same values, under `command`'s settings and permits.
    pub(super) fn under(&self, command: &Self) -> Self {
        Self {
            own: self.own,
            shared: command.shared.clone(),
        }
    }

    pub(crate) fn configure(&self, settings: &Resolved) {
        let is_disabled = !settings.get(&table::FALLBACK_ENABLED);
        self.shared.is_disabled.store(is_disabled, Relaxed);
        self.shared.settings.store(Arc::new(Values {
            max_running: settings.get_assigned(&table::FALLBACK_MAX_CONCURRENT),
            timeout: settings.get_assigned(&table::FALLBACK_TIMEOUT),
            max_stored: settings.get_assigned(&table::LAST_GOOD_MAX_ENTRIES),
            max_age: settings.get_assigned(&table::LAST_GOOD_MAX_AGE),
        }));
    }

    /// The command's value, or else the layer's, or else the built-in one.
    pub(super) fn value<T: SettingType>(
        &self,
        setting: &Setting<T>,
        pick: fn(&Values) -> Option<T>,
    ) -> T {
        pick(&self.shared.settings.load())
            .or_else(|| pick(&self.own))
            .unwrap_or_else(|| setting.built_in())
    }

    pub(super) fn is_enabled(&self) -> bool {
        !self.shared.is_disabled.load(Relaxed)
    }

    pub(super) fn timeout(&self) -> Nanos {
        self.value(&table::FALLBACK_TIMEOUT, |values| values.timeout)
            .into()
    }

    pub(crate) fn running(&self) -> usize {
        self.shared.running.load(Relaxed)
    }

    /// The command whose fallback this is.
    pub(crate) fn command(&self) -> Option<Id> {
        self.shared.recorder.as_ref().map(|recorder| recorder.id)
    }

    pub(super) fn acquire(&self) -> Result<Permit, Error> {
        let setting = &table::FALLBACK_MAX_CONCURRENT;
        let limit = self.value(setting, |values| values.max_running);
        let one_more = |running| (running < limit).then(|| running + 1);
        match self.shared.running.fetch_update(Relaxed, Relaxed, one_more) {
            Ok(_) => Ok(Permit(self.shared.clone())),
            Err(_) => Err(Error::new(
                ErrorKind::FallbackRejected,
                Reason::Full {
                    limit,
                    what: "fallbacks are running",
                    setting,
                },
            )),
        }
    }

    pub(super) fn record(&self, error: &Error, event: Event) {
        let Some(recorder) = &self.shared.recorder else {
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

pub(super) struct Permit(Arc<Shared>);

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
