//! Environment variables, whose names have lost their letter case and their dots.

use std::{collections::BTreeMap, env};

use super::{Name, ROOT, rows::ROWS};
use crate::{
    config::entry::{Document, Entry, Location, relaxed},
    settings::{DEFAULT_KEY, Section},
};

/// Longer than any property, however many underscores it is written with.
const MAX_PROPERTY_BYTES: usize = 200;

/// Zuul's and Ribbon's properties that a variable can set, since their names hold no command key.
const GATEWAY_NAMES: [&str; 8] = [
    "zuul.semaphore.maxSemaphores",
    "zuul.ribbonIsolationStrategy",
    "zuul.threadPool.useSeparateThreadPools",
    "zuul.threadPool.threadPoolKeyPrefix",
    "ribbon.ConnectTimeout",
    "ribbon.ReadTimeout",
    "ribbon.MaxAutoRetries",
    "ribbon.MaxAutoRetriesNextServer",
];

pub(in crate::config) type Variables = BTreeMap<String, String>;

pub(in crate::config) fn of_process() -> Variables {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    env::vars_os().map(|(n, v)| (text(n), text(v))).collect()
}

/// What a diagnostic or a setting's source calls a variable.
pub(in crate::config) fn source_name(variable: &str) -> String {
    format!("environment variable {variable}")
}

/// The variables that are meant for Hystrix, under dotted names.
pub(in crate::config) fn document(variables: &Variables, rank: usize) -> Document {
    let entry = |(variable, value): (&String, &String)| {
        // Containers allow dots in a name, and then nothing is lost.
        let is_dotted = variable.starts_with("hystrix.");
        let name = if is_dotted {
            variable.clone()
        } else {
            translate(variable)?
        };
        let place = Location::of(rank, source_name(variable));
        Some(Entry {
            translated: !is_dotted,
            ..Entry::new(name, Some(value.clone()), place)
        })
    };
    variables.iter().filter_map(entry).collect()
}

/// `None` outside the sections: Kubernetes alone makes many names like `HYSTRIX_DASHBOARD_PORT`.
fn translate(variable: &str) -> Option<String> {
    let lower = variable.to_ascii_lowercase();
    let Some(rest) = after(&lower, ROOT) else {
        let letters = relaxed(variable);
        let is_meant = |name: &&str| relaxed(name).replace('.', "") == letters;
        return GATEWAY_NAMES.into_iter().find(is_meant).map(String::from);
    };
    let mut sections = Section::ALL.into_iter();
    let Some((section, rest)) = sections.find_map(|s| Some((s, after(rest, s.name())?))) else {
        let row = ROWS
            .iter()
            .find(|row| row.section.is_none() && rest.replace('_', "") == row.words.concat())?;
        return Some(format!("{ROOT}.{}", row.property.name));
    };
    let setting = rest.match_indices('_').find_map(|(end_of_key, _)| {
        if rest.len() - end_of_key > MAX_PROPERTY_BYTES {
            return None;
        }
        let property = rest[end_of_key..].replace('_', "");
        let row = ROWS
            .iter()
            .find(|row| row.section == Some(section) && row.words.concat() == property)?;
        let key = match rest[..end_of_key].trim_matches('_') {
            DEFAULT_KEY => DEFAULT_KEY.into(),
            key => key.to_ascii_uppercase(),
        };
        let name = Name {
            owner: Some((section, &key)),
            property: row.property,
        };
        Some(name.spelling())
    });
    setting.or_else(|| {
        Some(format!(
            "{ROOT}.{}.{}",
            section.name(),
            rest.replace('_', ".")
        ))
    })
}

/// What follows `word` and an underscore. The word may hold underscores too, as `THREAD_POOL` does.
fn after<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let mut ends = text.match_indices('_').map(|(end, _)| end).take(2);
    let end = ends.find(|&end| text[..end].replace('_', "") == word)?;
    Some(&text[end + 1..])
}
