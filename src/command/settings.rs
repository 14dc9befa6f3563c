use std::{sync::Arc, time::Duration};

use crate::settings::{Assignments, Isolation, Resolved, Section, table};

/// A [`Command`](crate::Command)'s settings in code.
///
/// What is left unset comes from the configuration or is Hystrix's default. A value set here
/// outranks the configuration's `default` key, and is outranked by the command's own key.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct CommandSettings {
    pub(super) assignments: Assignments,
    pub(super) group: Option<Arc<str>>,
    allows_experiments: Option<bool>,
}

impl CommandSettings {
    /// The group key: a label, and the default pool key. If it is not set, the command key.
    pub fn group(mut self, key: impl Into<Arc<str>>) -> Self {
        self.group = Some(key.into());
        self
    }

    /// The key of the command's thread pool. If it is not set, the group key.
    ///
    /// In a configuration file: `threadPoolKeyOverride`.
    pub fn thread_pool(mut self, key: impl Into<Arc<str>>) -> Self {
        self.assignments
            .set(&table::THREAD_POOL_KEY, Some(key.into()));
        self
    }

    /// Lets the configuration's `experiment.*` settings inject faults into this command. It has no
    /// property, so that a file alone can never cause an outage. Code does not need it for
    /// [`inject_errors`](Self::inject_errors) and its like.
    pub fn allow_experiments(mut self, allow: bool) -> Self {
        self.allows_experiments = Some(allow);
        self
    }

    /// Sends at most `calls` in any span of `period`, and fails the rest with
    /// [`ErrorKind::RateLimited`](crate::ErrorKind::RateLimited), unless they are
    /// [patient](crate::CallContext::with_patience).
    ///
    /// In a configuration file: `rateLimit.calls` and `rateLimit.periodInMilliseconds`.
    pub fn rate_limit(mut self, calls: usize, period: Duration) -> Self {
        self.assignments.set(&table::RATE_CALLS, Some(calls));
        self.assignments.set(&table::RATE_PERIOD, period);
        self
    }

    /// Whether the command finds a quota from the calls that the dependency throttles, and keeps to
    /// it. The adaptive policy turns it on.
    ///
    /// In a configuration file: `rateLimit.adaptive.enabled`.
    pub fn adaptive_rate_enabled(mut self, value: bool) -> Self {
        self.assignments.set(&table::ADAPTIVE_RATE, value);
        self
    }

    table::execution_setters!();
    table::breaker_setters!();
    table::breaker_switch_setters!();
    table::retry_setters!();
    table::replica_setters!();
    table::last_good_setters!();
    table::experiment_setters!();

    /// These settings, with `newer` ones on top.
    pub(crate) fn merged(&self, newer: &Self) -> Self {
        Self {
            assignments: self.assignments.merged(&newer.assignments),
            group: newer.group.as_ref().or(self.group.as_ref()).cloned(),
            allows_experiments: newer.allows_experiments.or(self.allows_experiments),
        }
    }
}

/// What a keyed layer gives each of its keys.
#[derive(Debug, PartialEq)]
pub(crate) struct KeyedSettings {
    /// What the command keys begin with.
    pub(crate) group: Arc<str>,
    pub(crate) settings: CommandSettings,
}

/// Everything that code has set for one command. The command's own settings and its keyed layer's
/// rank differently, so they are kept apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Code {
    pub(crate) own: CommandSettings,
    pub(crate) keyed: Option<Arc<KeyedSettings>>,
}

impl Code {
    pub(crate) fn of_key(keyed: &Arc<KeyedSettings>) -> Self {
        Self {
            own: CommandSettings::default(),
            keyed: Some(keyed.clone()),
        }
    }

    pub(super) fn allows_experiments(&self) -> bool {
        let of_layer = || self.keyed.as_ref()?.settings.allows_experiments;
        self.own.allows_experiments.or_else(of_layer) == Some(true)
    }

    /// Whether the settings in code make the command only observe.
    pub(crate) fn observes(&self) -> bool {
        self.settings().get(&table::OBSERVE_ONLY)
    }

    /// What the settings would be with no configuration.
    pub(super) fn settings(&self) -> Resolved {
        let of_layer = self.keyed.iter().map(|it| &it.settings.assignments);
        Resolved::new(Section::Command, of_layer.chain([&self.own.assignments]))
    }

    /// The group key, unless it is the command key.
    pub(super) fn group(&self) -> Option<&Arc<str>> {
        let of_layer = || self.keyed.as_ref()?.settings.group.as_ref();
        self.own.group.as_ref().or_else(of_layer)
    }
}
