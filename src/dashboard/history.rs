//! When circuits opened and closed. Probes are left out, and counted on their outage.

use std::{cmp::Reverse, time::SystemTime};

use serde_json::Value;

use super::json::{object, unix_millis};
use crate::{
    circuit_breaker::{ChangeCause, CircuitState},
    command::CommandSnapshot,
};

const MOST_ENTRIES: usize = 30;

struct Entry<'a> {
    name: &'a str,
    to: CircuitState,
    cause: ChangeCause,
    at: SystemTime,
    failed_probes: u32,
}

/// Newest first.
pub(super) fn of<'a>(commands: impl IntoIterator<Item = &'a CommandSnapshot>) -> Value {
    let mut entries: Vec<_> = commands.into_iter().flat_map(entries).collect();
    entries.sort_by_key(|entry| Reverse(entry.at));
    let describe = |entry: &Entry| {
        object! {
            "name": entry.name,
            "to": entry.to.to_string(),
            "cause": entry.cause.to_string(),
            "time": unix_millis(entry.at),
            "failedProbes": entry.failed_probes,
        }
    };
    entries.iter().take(MOST_ENTRIES).map(describe).collect()
}

fn entries(command: &CommandSnapshot) -> impl Iterator<Item = Entry<'_>> {
    let (name, circuit) = (&*command.key, &command.circuit);
    // Probes may have pushed its opening out of the recent changes.
    let outage = circuit.outage.map(|outage| Entry {
        name,
        to: CircuitState::Open,
        cause: outage.cause,
        at: outage.since,
        failed_probes: outage.failed_probes,
    });
    let earlier = (circuit.recent_changes.iter().rev())
        .skip_while(|change| change.to != CircuitState::Closed)
        .filter(|change| [change.from, change.to].contains(&CircuitState::Closed))
        .map(move |change| Entry {
            name,
            to: change.to,
            cause: change.cause,
            at: change.at,
            failed_probes: 0,
        });
    outage.into_iter().chain(earlier)
}
