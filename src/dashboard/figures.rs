//! What the page is sent. `assets/types.js` describes the same from the other side.

use std::{collections::HashSet, time::SystemTime};

use bytes::Bytes;
use serde_json::Value;

use super::{
    history,
    json::{millis, object, unix_millis},
    latest::interval,
    tiles,
};
use crate::{
    command::CommandSnapshot,
    metrics::{Event, RecentError},
    registry::{Registry, Snapshot},
    settings::{Isolation, SettingSnapshot},
};

/// A registry at one tick.
pub(super) struct Figures {
    snapshot: Snapshot,
    /// When they were taken, in Unix milliseconds.
    pub(super) time: i64,
    /// What the tiles show.
    pub(super) overview: Bytes,
}

impl Figures {
    /// `started` tells one run of the service from the next.
    pub(super) fn of(registry: &Registry, started: SystemTime) -> Self {
        let (snapshot, time) = (registry.snapshot(), unix_millis(SystemTime::now()));
        let alerts = registry.alerts();
        let warnings = [
            &alerts[..],
            &registry.properties().warnings,
            &unused_keys(registry),
        ]
        .concat();
        let overloaded_pools: HashSet<_> = (snapshot.commands.iter())
            .filter(|it| {
                it.diagnosis.condition.is_trouble() && it.rolling[Event::ThreadPoolRejected] > 0
            })
            .map(|it| &it.thread_pool)
            .collect();
        let overview = object! {
            "time": time,
            "started": unix_millis(started),
            "interval": millis(interval(registry)),
            "warnings": warnings.as_slice(),
            "configurationIsStale": !alerts.is_empty(),
            "changes": history::of(&snapshot.commands),
            "commands": list(&snapshot.commands, tiles::command),
            "pools": list(&snapshot.thread_pools, |it| tiles::pool(it, overloaded_pools.contains(&it.name))),
            "collapsers": list(&snapshot.collapsers, tiles::collapser),
        };
        Self {
            overview: overview.to_string().into(),
            snapshot,
            time,
        }
    }

    /// The details of one tile, which are too long to send for every tile at every tick.
    pub(super) fn details(&self, kind: &str, name: &str) -> Option<Bytes> {
        let snapshot = &self.snapshot;
        let details = match kind {
            "command" => {
                let command = snapshot.commands.iter().find(|it| *it.key == *name)?;
                object! {
                    "note": policy(command),
                    "settings": list(&command.settings(), setting),
                    "errors": list(&command.recent_errors, error),
                "totals": tiles::counts(&command.total),
                    "changes": history::of([command]),
                }
            }
            "pool" => {
                let pool = snapshot.thread_pools.iter().find(|it| *it.name == *name)?;
                object! { "settings": list(&pool.settings(), setting) }
            }
            "collapser" => {
                let collapser = snapshot.collapsers.iter().find(|it| *it.key == *name)?;
                object! { "settings": list(&collapser.settings(), setting) }
            }
            _ => return None,
        };
        Some(details.to_string().into())
    }
}

fn list<T>(items: &[T], describe: impl Fn(&T) -> Value) -> Value {
    items.iter().map(describe).collect()
}

fn policy(command: &CommandSnapshot) -> String {
    let breaker = if command.circuit.is_adaptive {
        "Adaptive"
    } else {
        "Hystrix's"
    };
    let bulkhead = match (command.isolation, command.is_limit_adaptive) {
        (Isolation::Thread, _) => &format!("pool {}", command.thread_pool),
        (_, true) => "adaptive limit",
        (_, false) => "fixed limit",
    };
    format!("{breaker} breaker · {bulkhead} · group {}", command.group)
}

fn setting(setting: &SettingSnapshot) -> Value {
    object! { "property": setting.property, "value": &*setting.value, "source": &*setting.source }
}

fn error(error: &RecentError) -> Value {
    object! {
        "event": error.event.name(),
        "cause": &*error.cause,
        "count": error.count,
        "first": unix_millis(error.first_at),
        "last": unix_millis(error.last_at),
    }
}

#[cfg(feature = "config")]
fn unused_keys(registry: &Registry) -> Vec<String> {
    let warning = |key| {
        format!("`{key}` has settings, but the application has not used that key. Is it misspelt?")
    };
    registry.unused_keys().into_iter().map(warning).collect()
}

#[cfg(not(feature = "config"))]
fn unused_keys(_: &Registry) -> Vec<String> {
    Vec::new()
}
