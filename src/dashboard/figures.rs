//! What the page is sent. `assets/types.js` describes the same from the other side.

use std::{
    collections::{BTreeMap, HashMap},
    time::SystemTime,
};

use bytes::Bytes;
use serde_json::Value;

use super::{
    history,
    json::{millis, object, unix_millis},
    latest::interval,
    tiles,
    wording::Wording,
};
use crate::{
    command::CommandSnapshot,
    metrics::RecentError,
    registry::{Registry, Snapshot},
    settings::SettingSnapshot,
};

/// A registry at one tick.
pub(super) struct Figures {
    snapshot: Snapshot,
    wording: Wording,
    /// When they were taken, in Unix milliseconds.
    pub(super) time: i64,
    /// What the tiles show.
    pub(super) overview: Bytes,
}

impl Figures {
    /// `started` tells one run of the service from the next.
    pub(super) fn of(registry: &Registry, started: SystemTime, wording: Wording) -> Self {
        let (snapshot, time) = (registry.snapshot(), unix_millis(SystemTime::now()));
        let alerts = registry.alerts();
        let warnings = [
            &alerts[..],
            &registry.properties().warnings,
            &ignored_settings(&snapshot.commands),
            &unused_keys(registry),
        ]
        .concat();
        let mut users: HashMap<_, Vec<_>> = HashMap::new();
        for command in &snapshot.commands {
            if let Some(pool) = &command.bulkhead.pool {
                users.entry(pool).or_default().push(command);
            }
        }
        let overview = object! {
            "time": time,
            "started": unix_millis(started),
            "interval": millis(interval(registry)),
            "warnings": warnings.as_slice(),
            "configurationIsStale": !alerts.is_empty(),
            "suggestedProperties": snapshot.suggested_properties(),
            "incidents": history::of(&snapshot.commands),
            "commands": list(&snapshot.commands, |it| tiles::command(it, wording)),
            "pools": list(&snapshot.thread_pools, |it| tiles::pool(it, users.get(&it.name).map_or(&[], Vec::as_slice))),
            "collapsers": list(&snapshot.collapsers, tiles::collapser),
        };
        Self {
            overview: overview.to_string().into(),
            snapshot,
            wording,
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
                    "errors": errors(&command.recent_errors, self.wording),
                    "replicas": list(&command.replicas, tiles::replica),
                    "totals": tiles::counts(&command.total),
                    "incidents": history::of([command]),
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
    if command.observation.as_ref().is_some_and(|it| it.is_active) {
        return "It only observes, so these settings change no call".into();
    }
    let breaker = if command.circuit.is_adaptive {
        "Adaptive"
    } else {
        "Hystrix's"
    };
    let bulkhead = match (&command.bulkhead.pool, command.is_limit_adaptive) {
        (Some(pool), _) if *pool == command.key => "its own pool",
        (Some(pool), _) => &format!("pool {pool}"),
        (None, true) => "adaptive limit",
        (None, false) => "fixed limit",
    };
    match command.group == command.key {
        true => format!("{breaker} breaker · {bulkhead}"),
        false => format!("{breaker} breaker · {bulkhead} · group {}", command.group),
    }
}

fn setting(setting: &SettingSnapshot) -> Value {
    object! { "property": setting.property, "value": &*setting.value, "source": &*setting.source }
}

/// Errors whose texts differ may have one outline, and are then one line.
fn errors(newest_first: &[RecentError], wording: Wording) -> Value {
    let mut lines: Vec<RecentError> = Vec::new();
    for error in newest_first {
        let is_alike = |line: &&mut RecentError| {
            line.event == error.event && wording.of(line) == wording.of(error)
        };
        match lines.iter_mut().find(is_alike) {
            Some(line) => {
                line.count += error.count;
                line.first_at = line.first_at.min(error.first_at);
            }
            None => lines.push(error.clone()),
        }
    }
    list(&lines, |error| {
        object! {
            "event": error.event.name(),
            "cause": wording.of(error),
            "count": error.count,
            "first": unix_millis(error.first_at),
            "last": unix_millis(error.last_at),
        }
    })
}

/// One line for each warning, since a line under `default` may bring it to every command.
fn ignored_settings(commands: &[CommandSnapshot]) -> Vec<String> {
    let mut keys: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for command in commands {
        if let Some(warning) = command.warning {
            keys.entry(warning).or_default().push(&command.key);
        }
    }
    let line = |(warning, keys): (_, Vec<_>)| match keys.len() - 1 {
        0 => format!("`{}`: {warning}", keys[0]),
        more => format!("`{}` and {more} more: {warning}", keys[0]),
    };
    keys.into_iter().map(line).collect()
}

fn unused_keys(registry: &Registry) -> Vec<String> {
    #[cfg(feature = "config")]
    let keys = registry.unused_keys();
    #[cfg(not(feature = "config"))]
    let keys = registry.unreached_keys();
    let warning = |key| {
        format!("`{key}` has settings, but the application has not used that key. Is it misspelt?")
    };
    keys.into_iter().map(warning).collect()
}
