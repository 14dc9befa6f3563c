//! Spring Cloud Gateway's `Hystrix` and `CircuitBreaker` filters ran their commands under a semaphore.

use std::collections::HashSet;

use super::{GatewayCommands, is_zuuls};
use crate::{
    config::{Severity, diagnostic::printable, entry::Entry, interplay::without_code},
    settings::{DEFAULT_KEY, Isolation, Section, Value, group_in_key, is_feigns, loose_key, table},
};

const GATEWAY: &str = "Spring Cloud Gateway";
const PREFIX: &str = "spring.cloud.gateway.";
const HYSTRIX: &str = "Hystrix";
const CIRCUIT_BREAKER: &str = "CircuitBreaker";

pub(super) fn apply<'a>(
    mut entries: impl Iterator<Item = &'a Entry> + Clone,
    commands: &mut GatewayCommands<'a, '_>,
) {
    let own = Vec::from_iter(entries.clone().filter(|it| it.name.starts_with(PREFIX)));
    let (mut named, mut are_all_known) = (HashSet::new(), true);
    for &entry in &own {
        let Some(filter) = Filter::of(entry) else {
            continue;
        };
        let keys = filter.command_keys(&own, commands);
        // Routes that come from a service registry name their commands by an expression.
        are_all_known &= keys.is_some() && !entry.name.contains(".discovery.");
        for key in keys.unwrap_or_default() {
            if named.insert(key.clone()) {
                use_semaphore(&key, entry, commands);
            }
        }
    }
    if are_all_known && own.iter().any(|it| is_of_a_route(it)) && !entries.any(is_zuuls) {
        warn_of_unnamed_keys(&named, commands);
    }
}

fn is_of_a_route(entry: &Entry) -> bool {
    entry.name.contains(".routes[")
}

fn use_semaphore<'a>(key: &str, filter: &'a Entry, commands: &mut GatewayCommands<'a, '_>) {
    let settings = without_code(commands.properties, Section::Command, key);
    if settings.get(&table::ISOLATION) == Isolation::Thread {
        let semaphore = Value::Isolation(Isolation::Semaphore);
        commands.presume(GATEWAY, key, &table::ISOLATION, semaphore, filter);
    }
}

fn warn_of_unnamed_keys(named: &HashSet<String>, commands: &mut GatewayCommands<'_, '_>) {
    let (given, named) = (commands.given, named.iter().map(|key| loose_key(key)));
    let named: HashSet<_> = named.chain([loose_key(DEFAULT_KEY)]).collect();
    for (owner, key) in given.keys(Section::Command) {
        // A Feign client or a keyed layer has commands that no filter names.
        if named.contains(&loose_key(key)) || is_feigns(key) || group_in_key(key).is_some() {
            continue;
        }
        if let Some(entry) = given.entries(owner).min_by_key(|it| &it.place) {
            let message = format!(
                "reaches no route, since no `{HYSTRIX}` or `{CIRCUIT_BREAKER}` filter names `{}`; name it in a filter, or use the key that one names",
                printable(key)
            );
            commands.say(Severity::Warning, entry, message);
        }
    }
}

/// A filter that is written `Hystrix=key`, or `{name: Hystrix, args: {name: key}}`.
struct Filter<'a> {
    entry: &'a Entry,
    kind: &'a str,
}

impl<'a> Filter<'a> {
    fn of(entry: &'a Entry) -> Option<Self> {
        let item = entry.name.strip_suffix(".name").unwrap_or(&entry.name);
        let list = item.strip_suffix(']').and_then(|it| it.rsplit_once('['));
        let list = list.map_or(item, |(list, _)| list);
        let kind = entry.text().split('=').next()?;
        let is_filter = list.ends_with("filters") || list.ends_with("Filters");
        (is_filter && [HYSTRIX, CIRCUIT_BREAKER].contains(&kind)).then_some(Self { entry, kind })
    }

    /// `None` if a placeholder in them cannot be filled.
    fn command_keys(
        &self,
        all: &[&Entry],
        commands: &mut GatewayCommands<'_, '_>,
    ) -> Option<Vec<String>> {
        let placeholders = &mut *commands.placeholders;
        let key = match self.entry.name.strip_suffix(".name") {
            Some(filter) => match placeholders.entry(&format!("{filter}.args.name")) {
                Some(name) => placeholders.fill(name).ok()?,
                None => String::new(),
            },
            None => {
                let filter = placeholders.fill(self.entry).ok()?;
                filter.split(['=', ',']).nth(1).unwrap_or_default().into()
            }
        };
        match (key.trim(), self.kind) {
            ("", HYSTRIX) => Some(vec![DEFAULT_KEY.into()]),
            ("", _) => {
                // It takes its route's id, and a default filter is in every route.
                let ids = match self.entry.name.split_once("].filters") {
                    Some((route, _)) => Vec::from_iter(placeholders.entry(&format!("{route}].id"))),
                    None => {
                        let is_id = |it: &&Entry| is_of_a_route(it) && it.name.ends_with("].id");
                        all.iter().copied().filter(is_id).collect()
                    }
                };
                ids.into_iter()
                    .map(|id| placeholders.fill(id).ok())
                    .collect()
            }
            (key, _) => Some(vec![key.into()]),
        }
    }
}
