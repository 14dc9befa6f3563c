//! Spring Cloud Gateway's `Hystrix` filter ran its command under a semaphore.

use super::Commands;
use crate::{
    config::{entry::Entry, interplay::without_code},
    settings::{DEFAULT_KEY, Isolation, Section, Value, table},
};

pub(super) fn apply<'a>(entries: impl Iterator<Item = &'a Entry>, commands: &mut Commands<'a, '_>) {
    let own = entries.filter(|entry| entry.name.starts_with("spring.cloud.gateway."));
    for entry in own {
        let Some(key) = command_key(entry, commands) else {
            continue;
        };
        let settings = without_code(commands.properties, Section::Command, &key);
        if settings.get(&table::ISOLATION) == Isolation::Thread {
            let (gateway, semaphore) = ("Spring Cloud Gateway", Isolation::Semaphore);
            commands.presume(
                gateway,
                &key,
                &table::ISOLATION,
                Value::Isolation(semaphore),
                entry,
            );
        }
    }
}

/// The key in a filter that is written `Hystrix=key`, or `{name: Hystrix, args: {name: key}}`.
fn command_key(entry: &Entry, commands: &mut Commands<'_, '_>) -> Option<String> {
    let placeholders = &mut *commands.placeholders;
    let key = match entry.name.strip_suffix("].name") {
        Some(filter) if entry.text() == "Hystrix" => {
            match placeholders.entry(&format!("{filter}].args.name")) {
                Some(name) => placeholders.fill(name).ok()?,
                None => DEFAULT_KEY.into(),
            }
        }
        None if entry.text().starts_with("Hystrix=") => {
            let filter = placeholders.fill(entry).ok()?;
            filter.split(['=', ',']).nth(1)?.into()
        }
        _ => return None,
    };
    Some(key.trim().into())
}
