//! The incidents of circuits, as the page lists them.

use std::cmp::Reverse;

use serde_json::Value;

use super::json::{millis, object, unix_millis};
use crate::{circuit_breaker::Incident, command::CommandSnapshot};

const MOST_ENTRIES: usize = 30;

/// Those that last come first, so that none is cut off. Then the newest.
pub(super) fn of<'a>(commands: impl IntoIterator<Item = &'a CommandSnapshot>) -> Value {
    let named = |command: &'a CommandSnapshot| {
        let incidents = command.circuit.incidents.iter().rev();
        incidents.map(move |incident| (&*command.key, incident))
    };
    let mut all = Vec::from_iter(commands.into_iter().flat_map(named));
    all.sort_by_key(|(_, incident)| (incident.ended_by.is_some(), Reverse(incident.since)));
    all.into_iter().take(MOST_ENTRIES).map(describe).collect()
}

fn describe((name, incident): (&str, &Incident)) -> Value {
    let end = |cause| object! { "lasted": millis(incident.lasted), "cause": format!("{cause}") };
    object! {
        "name": name,
        "state": incident.state.to_string(),
        "cause": incident.cause.to_string(),
        "time": unix_millis(incident.since),
        "failedProbes": incident.failed_probes,
        "end": incident.ended_by.map(end),
    }
}
