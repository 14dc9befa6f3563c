//! Where a file gave Hystrix no timeout, Zuul gave a route time for all of Ribbon's attempts.

use std::{collections::BTreeMap, time::Duration};

use super::{GatewayCommands, spelling};
use crate::{
    config::{
        Severity,
        entry::{Entry, relaxed},
        values::MAX_TIME_UNITS,
    },
    settings::{DEFAULT_KEY, Value, table},
};

const NAMES: [&str; 4] = [
    "ConnectTimeout",
    "ReadTimeout",
    "MaxAutoRetries",
    "MaxAutoRetriesNextServer",
];

/// A value for each of [`NAMES`].
#[derive(Clone, Copy)]
struct Attempts([i64; 4]);

impl Attempts {
    const DEFAULT: Self = Self([1000, 1000, 0, 1]);

    fn with<'a>(mut self, lines: &RibbonLines<'a>, commands: &mut GatewayCommands<'a, '_>) -> Self {
        let any_count = &table::MAX_RETRIES;
        for (held, line) in self.0.iter_mut().zip(lines) {
            if let Some(Value::Number(number)) = line.and_then(|it| commands.read(it, any_count)) {
                *held = number;
            }
        }
        self
    }

    fn timeout(self) -> Value {
        let [connect, read, retries, other_servers] = self.0;
        let attempts = (retries + 1) * (other_servers + 1);
        let millis = (connect + read).saturating_mul(attempts);
        Value::Time(Duration::from_millis(millis.clamp(1, MAX_TIME_UNITS) as u64))
    }
}

/// The last entry for each of [`NAMES`].
type RibbonLines<'a> = [Option<&'a Entry>; 4];

/// `zuul` is the entry that shows the file to be Zuul's.
pub(super) fn apply<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    zuul: &'a Entry,
    commands: &mut GatewayCommands<'a, '_>,
) {
    if commands.value(DEFAULT_KEY, &table::TIMEOUT).is_some() {
        return;
    }
    let mut services = BTreeMap::<&str, RibbonLines<'a>>::new();
    for entry in entries {
        let (service, name) = match Vec::from_iter(entry.name.splitn(4, '.'))[..] {
            ["ribbon", name] => (DEFAULT_KEY, name),
            [service, "ribbon", name] => (service, name),
            _ => continue,
        };
        match NAMES
            .iter()
            .position(|known| relaxed(known) == relaxed(name))
        {
            Some(at) if NAMES[at] == name => services.entry(service).or_default()[at] = Some(entry),
            // Ribbon asked for each name as it is spelt here, and Spring relaxes no name with capitals.
            Some(at) => {
                let message = format!(
                    "has no effect, as in Java: Ribbon reads only `{}`",
                    NAMES[at]
                );
                commands.used.push(entry);
                commands.say(Severity::Warning, entry, message);
            }
            None => {}
        }
    }

    let lines = services.remove(DEFAULT_KEY).unwrap_or_default();
    let common = Attempts::DEFAULT.with(&lines, commands);
    if !set(DEFAULT_KEY, common, &lines, commands) {
        commands.presume("Zuul", DEFAULT_KEY, &table::TIMEOUT, common.timeout(), zuul);
    }
    for (service, lines) in services {
        if commands.value(service, &table::TIMEOUT).is_none() {
            set(service, common.with(&lines, commands), &lines, commands);
        }
    }
}

/// False if there are no `lines`.
fn set(
    key: &str,
    attempts: Attempts,
    lines: &RibbonLines<'_>,
    commands: &mut GatewayCommands<'_, '_>,
) -> bool {
    let Some(entry) = lines.iter().flatten().min_by_key(|entry| &entry.place) else {
        return false;
    };
    let source = entry.place.source_of_setting();
    commands.assign(key, &table::TIMEOUT, attempts.timeout(), source);
    let message = format!(
        "sets `{}`, as Zuul did, to (ConnectTimeout + ReadTimeout) * (MaxAutoRetries + 1) * (MaxAutoRetriesNextServer + 1)",
        spelling(key, &table::TIMEOUT)
    );
    commands.say(Severity::Note, entry, message);
    true
}
