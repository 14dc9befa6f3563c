//! Ribbon's list of a service's servers, and how many of them it tried. Unlike its timeouts, these
//! apply with or without Zuul.

use std::collections::BTreeMap;

use super::GatewayCommands;
use crate::{
    config::{
        entry::{Entry, relaxed},
        values,
    },
    settings::{DEFAULT_KEY, table},
};

pub(super) fn apply<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    commands: &mut GatewayCommands<'a, '_>,
) {
    let (mut lists, mut retries) = (BTreeMap::new(), BTreeMap::new());
    for entry in entries.filter(|entry| !entry.name.starts_with("hystrix.")) {
        let whole = entry.list_name();
        let of_all = || Some((DEFAULT_KEY, whole.strip_prefix("ribbon.")?));
        match whole.rsplit_once(".ribbon.").or_else(of_all) {
            Some((key, name)) if relaxed(name) == "listofservers" => lists.insert(key, entry),
            Some((key, "MaxAutoRetriesNextServer")) => retries.insert(key, entry),
            _ => None,
        };
    }
    for (key, &entry) in &lists {
        if let Some(list) = commands.read(entry, &table::REPLICA_ADDRESSES) {
            commands.set(key, &table::REPLICA_ADDRESSES, list, entry);
        }
    }
    // A name with more dots is usually some other program's, unless it has a list too.
    let is_a_service = |key: &str| !key.contains('.') || lists.contains_key(key);
    for (key, entry) in retries.into_iter().filter(|(key, _)| is_a_service(key)) {
        // A file with no replicas must not fail for this line. One that is not applied gets a note.
        if let Ok(count) = values::read(entry, &table::REPLICA_RETRIES, commands.placeholders) {
            commands.used.push(entry);
            commands.set(key, &table::REPLICA_RETRIES, count.value, entry);
        }
    }
}
