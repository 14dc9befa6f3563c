//! Keys that are configured, and that the code never asks for.

use std::{
    collections::{BTreeSet, HashSet},
    time::{Duration, Instant},
};

use super::{LOG, diagnostic::printable};
use crate::{
    registry::Registry,
    settings::{Properties, Section, group_in_key, loose_key},
};

/// How long an application has to make a command before the log calls its key unused.
const GRACE: Duration = Duration::from_secs(60);
/// How many keys one line of the log names.
const MAX_LOGGED: usize = 20;

impl Registry {
    /// The configured keys that nothing has asked for so far, such as `hystrix.command.my-service`.
    ///
    /// A key that is not the one in the code is no error, and its settings do nothing. Call this
    /// once the application has made its commands and keyed layers. A key of a keyed layer, such as
    /// a route, is also listed if code has made its command and no request has had that key.
    pub fn unused_keys(&self) -> Vec<String> {
        let properties = self.properties();
        let of_section = |section| self.sort_keys(&properties, section).unused;
        let mut keys = Vec::from_iter(Section::ALL.into_iter().flat_map(of_section));
        let unreached = self.unreached_keys().into_iter();
        keys.extend(unreached.map(|key| format!("hystrix.command.{}", printable(&key))));
        keys
    }

    fn sort_keys(&self, properties: &Properties, section: Section) -> ConfiguredKeys {
        let mut keys = ConfiguredKeys::default();
        let named = properties.named_keys(section);
        let loose = Vec::from_iter(properties.loosely_named_keys(section));
        if named.clone().next().is_none() && loose.is_empty() {
            return keys;
        }
        let (made, keyed) = (self.keys(section), self.keyed_settings());
        let mut used: HashSet<&str> = made.iter().map(|key| &**key).collect();
        if section == Section::Command {
            used.extend(made.iter().filter_map(|key| group_in_key(key)));
            used.extend(keyed.iter().map(|keyed| &*keyed.group));
        }
        let loosely = used.iter().filter(|_| !loose.is_empty());
        let loosely_used: HashSet<_> = loosely.map(|key| loose_key(key)).collect();

        let named = named.map(|key| (key, used.contains(key)));
        let loose = loose.iter().map(|&key| (key, loosely_used.contains(key)));
        for (key, is_used) in named.chain(loose) {
            let list = if is_used {
                &mut keys.used
            } else {
                &mut keys.unused
            };
            list.push(format!("hystrix.{}.{}", section.name(), printable(key)));
        }
        keys
    }

    /// Warns if a load took one key's settings away and added an unused key, as a misspelling does.
    pub(super) fn warn_of_renamed_keys(&self, before: &Properties) {
        let after = self.properties();
        for section in Section::ALL {
            let [before, after] = [before, &after].map(|it| self.sort_keys(it, section));
            let lost = missing_from(&after.used, before.used);
            let new = missing_from(&before.unused, after.unused);
            if !lost.is_empty() && !new.is_empty() {
                let (new, lost) = (list(&new), list(&lost));
                tracing::warn!(
                    target: LOG,
                    "nothing uses {new}, while {lost}, in use, is no longer configured; check the spelling"
                );
            }
        }
    }
}

/// Configured keys, as they are written in a file.
#[derive(Default)]
struct ConfiguredKeys {
    used: Vec<String>,
    unused: Vec<String>,
}

fn missing_from(others: &[String], mut keys: Vec<String>) -> Vec<String> {
    let others: HashSet<_> = others.iter().collect();
    keys.retain(|key| !others.contains(key));
    keys
}

fn list(keys: &[String]) -> String {
    let first = Vec::from_iter(keys.iter().take(MAX_LOGGED).map(|key| format!("`{key}`")));
    match keys.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// Logs each key that is still unused a while after it was loaded, once.
#[derive(Default)]
pub(super) struct Reminder {
    due: Option<Instant>,
    logged: BTreeSet<String>,
}

impl Reminder {
    pub(super) fn loaded(&mut self, now: Instant) {
        self.due = Some(now + GRACE);
    }

    pub(super) fn poll(&mut self, registry: &Registry, now: Instant) {
        let keys = self.overdue(registry, now);
        if !keys.is_empty() {
            tracing::warn!(
                target: LOG,
                "nothing has used {} in the {GRACE:?} since the load, so those settings do nothing yet; check the spelling against the code",
                list(&keys)
            );
        }
    }

    fn overdue(&mut self, registry: &Registry, now: Instant) -> Vec<String> {
        if self.due.take_if(|due| *due <= now).is_none() {
            return Vec::new();
        }
        let unused = BTreeSet::from_iter(registry.unused_keys());
        let new = unused.difference(&self.logged).cloned().collect();
        self.logged = unused;
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn a_key_is_overdue_once_and_only_after_the_application_has_had_time() {
        let (registry, mut reminder) = (Registry::new(), Reminder::default());
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let load = |keys: &[&str]| {
            let pair = |key| (format!("hystrix.command.{key}.fallback.enabled"), false);
            let config = Config::new().pairs(keys.iter().map(pair));
            registry.load(&config).unwrap();
        };

        load(&["late", "usres"]);
        reminder.loaded(at(0));
        assert_eq!(reminder.overdue(&registry, at(59)), [""; 0]);
        registry.command("late");
        assert_eq!(
            reminder.overdue(&registry, at(60)),
            ["hystrix.command.usres"]
        );
        assert_eq!(reminder.overdue(&registry, at(200)), [""; 0]);

        load(&["late", "usres", "asd"]);
        reminder.loaded(at(300));
        assert_eq!(
            reminder.overdue(&registry, at(360)),
            ["hystrix.command.asd"]
        );
    }
}
