//! The settings and permits that a fallback's calls share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;

use crate::{
    error::{Error, Knob, Reason},
    judge::ErrorKind,
    metrics::{Event, Recorder, trace_after},
    settings::{Resolved, Setting, SettingType, table},
    support::{Id, Nanos, Place, Places, Timestamp, debug_fields},
};

#[derive(Clone, Default)]
#[allow(
    unnameable_types,
    unreachable_pub,
    reason = "sealed: named only by `Strategy`"
)]
pub struct Limits {
    /// What was set on the layer, which holds where no command says otherwise.
    pub(super) own: Values,
    common: Arc<Common>,
    /// The id of `common`'s command, which each poll needs.
    command: Option<Id>,
}

debug_fields!(Limits, |this| {
    command: this.common.recorder.as_ref().map(|recorder| &recorder.name),
    max_concurrent_requests: this.max_running(),
    timeout: Duration::from(this.timeout()),
});

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(
    not(feature = "last-good"),
    allow(dead_code, reason = "only the store reads its bounds")
)]
pub(super) struct Values {
    pub(super) max_running: Option<usize>,
    pub(super) max_running_if_unset: Option<usize>,
    pub(super) timeout: Option<Duration>,
    /// These two bound a last-good store.
    pub(super) max_stored: Option<usize>,
    pub(super) max_age: Option<Duration>,
}

/// What all of one command's fallbacks have in common.
#[derive(Debug, Default)]
struct Common {
    is_disabled: AtomicBool,
    /// Only those that someone set.
    settings: ArcSwap<Values>,
    running: Places,
    recorder: Option<Arc<Recorder>>,
}

impl Limits {
    pub(crate) fn of_command(recorder: Arc<Recorder>) -> Self {
        let command = Some(recorder.id);
        let common = Arc::new(Common {
            recorder: Some(recorder),
            ..Common::default()
        });
        Self {
            own: Values::default(),
            common,
            command,
        }
    }

    /// The same values, under `command`'s settings and permits.
    pub(super) fn under(&self, command: &Self) -> Self {
        Self {
            own: self.own,
            ..command.clone()
        }
    }

    pub(crate) fn configure(&self, settings: &Resolved) {
        let is_disabled = !settings.get(&table::FALLBACK_ENABLED);
        self.common.is_disabled.store(is_disabled, Relaxed);
        self.common.settings.store(Arc::new(Values {
            max_running: settings.get_assigned(&table::FALLBACK_MAX_CONCURRENT),
            max_running_if_unset: Some(settings.unset_fallback_limit()),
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
        pick(&self.common.settings.load())
            .or_else(|| pick(&self.own))
            .unwrap_or_else(|| setting.built_in())
    }

    pub(super) fn is_enabled(&self) -> bool {
        !self.common.is_disabled.load(Relaxed)
    }

    pub(super) fn timeout(&self) -> Nanos {
        self.value(&table::FALLBACK_TIMEOUT, |values| values.timeout)
            .into()
    }

    pub(crate) fn running(&self) -> usize {
        self.common.running.taken()
    }

    /// The command whose fallback this is.
    #[inline]
    pub(crate) fn command(&self) -> Option<Id> {
        self.command
    }

    pub(super) fn timeout_knob(&self) -> &'static Knob {
        static SETTING: Knob = Knob::Setting(&table::FALLBACK_TIMEOUT.property);
        self.command()
            .map_or(&Knob::Code("FallbackLayer::timeout"), |_| &SETTING)
    }

    /// Outside a command, a new limit gets a new count, so that its calls do not use up a clone's.
    pub(super) fn set_max_running(&mut self, limit: usize) {
        self.own.max_running = Some(limit);
        if self.command().is_none() {
            self.common = Arc::default();
        }
    }

    fn max_running(&self) -> usize {
        let settings = self.common.settings.load();
        (settings.max_running.or(self.own.max_running))
            .or(settings.max_running_if_unset)
            .unwrap_or_else(|| table::FALLBACK_MAX_CONCURRENT.built_in())
    }

    pub(super) fn acquire(&self) -> Result<Place, Error> {
        let limit = self.max_running();
        self.common.running.take(limit).ok_or_else(|| {
            let knob = match self.command() {
                Some(_) => Knob::Setting(&table::FALLBACK_MAX_CONCURRENT),
                None => Knob::Code("FallbackLayer::max_concurrent_requests"),
            };
            let what = "fallbacks are running";
            Error::refusal(
                ErrorKind::FallbackRejected,
                Reason::Full { limit, what, knob },
            )
        })
    }

    pub(super) fn record(&self, error: &Error, event: Event) {
        self.record_at(error, event, None);
    }

    pub(super) fn record_at(&self, error: &Error, event: Event, now: Option<Timestamp>) {
        match &self.common.recorder {
            Some(recorder) => {
                recorder.record_after(error, event, now.unwrap_or_else(Timestamp::now))
            }
            None => trace_after(None, error, event),
        }
    }
}
