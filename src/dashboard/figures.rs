//! What the page is sent. `assets/types.js` describes the same from the other side.

use std::{
    cmp::Reverse,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use serde_json::Value;

use super::{
    json::{millis, object, unix_millis},
    latest::interval,
};
use crate::{
    circuit_breaker::StateChange,
    collapser::CollapserSnapshot,
    command::CommandSnapshot,
    metrics::{Event, EventCounts},
    registry::{Registry, Snapshot},
    settings::{Isolation, SettingSnapshot, table},
    thread_pool::ThreadPoolSnapshot,
};

const RECENT_CHANGES: usize = 30;

/// A registry at one tick.
pub(super) struct Figures {
    snapshot: Snapshot,
    overview: Bytes,
}

impl Figures {
    pub(super) fn of(registry: &Registry) -> Self {
        let (snapshot, properties) = (registry.snapshot(), registry.properties());
        let commands = snapshot.commands.iter();
        let changes = commands.flat_map(|command| &command.circuit.recent_changes);
        let alerts = registry.alerts();
        let warnings = [&alerts[..], &properties.warnings].concat();
        let overview = object! {
            "time": unix_millis(SystemTime::now()),
            "interval": millis(interval(registry)),
            "warnings": warnings.as_slice(),
            "configurationIsStale": !alerts.is_empty(),
            "changes": newest_first(changes),
            "commands": list(&snapshot.commands, command),
            "pools": list(&snapshot.thread_pools, pool),
            "collapsers": list(&snapshot.collapsers, collapser),
        };
        Self {
            overview: overview.to_string().into(),
            snapshot,
        }
    }

    /// What the tiles show.
    pub(super) fn overview(&self) -> Bytes {
        self.overview.clone()
    }

    /// What is too long to send for all at every tick.
    pub(super) fn details(&self, kind: &str, name: &str) -> Option<Bytes> {
        let snapshot = &self.snapshot;
        let details = match kind {
            "command" => {
                let command = snapshot.commands.iter().find(|it| *it.key == *name)?;
                let note = format!(
                    "Group {} · {} isolation · pool key {}",
                    command.group, command.isolation, command.thread_pool
                );
                object! {
                    "note": note,
                    "settings": list(&command.settings(), setting),
                    "totals": counts(&command.total),
                    "changes": newest_first(command.circuit.recent_changes.iter()),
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

fn list<T>(items: &[T], describe: fn(&T) -> Value) -> Value {
    items.iter().map(describe).collect()
}

fn setting(setting: &SettingSnapshot) -> Value {
    object! { "property": setting.property, "value": &*setting.value, "source": &*setting.source }
}

fn newest_first<'a>(changes: impl DoubleEndedIterator<Item = &'a StateChange>) -> Value {
    let mut changes: Vec<_> = changes.rev().collect();
    changes.sort_by_key(|change| Reverse(change.at));
    changes.truncate(RECENT_CHANGES);
    list(&changes, |change| {
        object! {
            "name": &*change.name,
            "to": change.to.to_string(),
            "cause": change.cause.to_string(),
            "time": unix_millis(change.at),
        }
    })
}

/// Only the events that happened.
fn counts(counts: &EventCounts) -> Value {
    let happened = Event::ALL.iter().filter(|&&event| counts[event] > 0);
    happened
        .map(|&event| (event.name(), counts[event]))
        .collect()
}

/// Milliseconds, to the microsecond.
fn fine_millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

fn command(command: &CommandSnapshot) -> Value {
    let (latency, settings) = (&command.latency, &command.settings);
    let percentile = |percent| fine_millis(latency.percentile(percent));
    let latency = (latency.count() > 0).then(|| {
        object! {
            "mean": fine_millis(latency.mean()),
            "p50": percentile(50.0),
            "p90": percentile(90.0),
            "p99": percentile(99.0),
            "p995": percentile(99.5),
        }
    });
    object! {
        "name": &*command.key,
        "group": &*command.group,
        "pool": (command.isolation == Isolation::Thread).then_some(&*command.thread_pool),
        "window": fine_millis(settings.get(&table::ROLLING_WINDOW)),
        "total": command.total.calls(),
        "totalErrors": ERRORS.iter().map(|&event| command.total[event]).sum::<u64>(),
        "counts": counts(&command.rolling),
        "latency": latency,
        "running": command.running,
        "peak": command.peak_running,
        "permits": command.permits_in_use,
        "limit": command.permit_limit,
        "adaptive": settings.get(&table::ADAPTIVE_ENABLED),
        "circuit": circuit(command),
    }
}

/// The outcomes that the dependency, or the guard against it, is to blame for.
const ERRORS: [Event; 5] = [
    Event::Failure,
    Event::Timeout,
    Event::ShortCircuited,
    Event::SemaphoreRejected,
    Event::ThreadPoolRejected,
];

fn circuit(
    CommandSnapshot {
        circuit, settings, ..
    }: &CommandSnapshot,
) -> Value {
    let mut described = object! {
        "state": circuit.state.to_string(),
        "calls": circuit.calls,
        "errors": circuit.errors,
        "volume": circuit.request_volume_threshold,
        "threshold": settings.get(&table::ERROR_PERCENTAGE),
    };
    // Most breakers are closed and have only the one rule, so the rest is sent where it applies.
    if circuit.forced {
        let is_enabled = settings.get(&table::BREAKER_ENABLED);
        described["held"] = if is_enabled { "forced" } else { "disabled" }.into();
    }
    if let (Some(wait), Some(change)) = (circuit.next_probe_in, circuit.recent_changes.last()) {
        described["probe"] = object! {
            "wait": millis(wait),
            "cause": change.cause.to_string(),
            "passed": circuit.successful_probes,
            "needed": settings.get(&table::PROBES_TO_CLOSE),
        };
    }
    if !settings.get(&table::SLOW_CALL_DURATION).is_zero() {
        let limit = settings.get(&table::SLOW_CALL_PERCENTAGE);
        described["slow"] = object! { "count": circuit.slow_calls, "limit": limit };
    }
    if let limit @ 1.. = settings.get(&table::CONSECUTIVE_FAILURES) {
        described["streak"] = object! { "count": circuit.consecutive_failures, "limit": limit };
    }
    described
}

fn pool(pool: &ThreadPoolSnapshot) -> Value {
    object! {
        "name": &*pool.name,
        "window": fine_millis(pool.settings.get(&table::POOL_WINDOW)),
        "total": pool.total_executed + pool.total_rejected,
        "totalErrors": pool.total_rejected,
        "executed": pool.rolling_executed,
        "rejected": pool.rolling_rejected,
        "active": pool.active,
        "peak": pool.peak_active,
        "limit": pool.maximum_size,
        "queued": pool.queued,
        "queueLimit": pool.queue_size,
        "threads": pool.threads,
    }
}

fn collapser(collapser: &CollapserSnapshot) -> Value {
    let (rolling, total) = (collapser.rolling, collapser.total);
    object! {
        "name": &*collapser.key,
        "window": fine_millis(collapser.settings.get(&table::COLLAPSER_WINDOW)),
        "total": total.keys_batched + total.cache_hits,
        "totalErrors": 0,
        "keys": rolling.keys_batched,
        "batches": rolling.batches,
        "cacheHits": rolling.cache_hits,
        "rejected": rolling.rejected,
        "pending": collapser.pending_keys,
        "largest": collapser.batch_size.percentile(100.0),
    }
}
