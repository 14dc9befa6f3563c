//! Keys of a keyed layer that code has made, and that no request has had.

use std::{collections::HashSet, sync::Arc};

use super::Registry;
use crate::{settings::group_in_key, support::Timestamp};

impl Registry {
    /// Such as `api#/reprot`, a misspelt route that was given settings or was forced open.
    pub(crate) fn unreached_keys(&self) -> Vec<Arc<str>> {
        let layers = self.keyed_settings();
        let groups: HashSet<_> = layers.iter().map(|it| &*it.group).collect();
        let (entries, now) = (self.0.commands.all(), Timestamp::now());
        let commands = entries.iter().map(|entry| &entry.command);
        let unreached = commands.filter(|command| {
            group_in_key(command.key()).is_some_and(|group| groups.contains(group))
                && command.code().keyed.is_none()
                && command.is_idle(now)
                && command.recorder().counts(now).1.calls() == 0
        });
        unreached.map(|command| command.name().clone()).collect()
    }
}
