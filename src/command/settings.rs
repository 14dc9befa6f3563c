use std::{sync::Arc, time::Duration};

use crate::settings::{Assignments, Isolation, table};

/// A [`Command`](crate::Command)'s settings in code.
///
/// What is left unset comes from the configuration or is Hystrix's default. A value set here
/// outranks the configuration's `default` key, and is outranked by the command's own key.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct CommandSettings {
    pub(super) assignments: Assignments,
    pub(super) group: Option<Arc<str>>,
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

    table::execution_setters!();
    table::breaker_setters!();
    table::breaker_switch_setters!();
    table::retry_setters!();
    table::last_good_setters!();

    /// These settings, with `newer` ones on top.
    pub(super) fn merged(&self, newer: &Self) -> Self {
        Self {
            assignments: self.assignments.merged(&newer.assignments),
            group: newer.group.as_ref().or(self.group.as_ref()).cloned(),
        }
    }
}
