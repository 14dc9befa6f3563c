//! Feign named a command's group, and so its pool, after the client. Only Java code held that name.

use std::collections::HashSet;

use super::{
    Diagnostic, Severity, diagnostic::printable, entry::Entry, given::Given,
    interplay::without_code,
};
use crate::settings::{DEFAULT_KEY, Properties, Section, is_feigns, table};

/// If the files are for Feign, notes each pool that they give settings and no command.
pub(super) fn unreached_pools<'a>(
    mut entries: impl Iterator<Item = &'a Entry>,
    given: &Given<'_>,
    properties: &Properties,
) -> Vec<Diagnostic> {
    let commands = || given.keys(Section::Command).map(|(_, key)| key);
    let is_about_feign = |entry: &Entry| {
        entry.name.starts_with("feign.") || entry.name.starts_with("spring.cloud.openfeign.")
    };
    if !commands().any(is_feigns) && !entries.any(is_about_feign) {
        return Vec::new();
    }
    let pool_of =
        |key| without_code(properties, Section::Command, key).get(&table::THREAD_POOL_KEY);
    let reached: HashSet<_> = commands().filter_map(pool_of).collect();
    let pools = given.keys(Section::ThreadPool);
    let unreached = pools.filter(|&(_, key)| key != DEFAULT_KEY && !reached.contains(key));
    let note = |(owner, key)| {
        let entry = given.entries(owner).min_by_key(|it| &it.place)?;
        let message = format!(
            "reaches a Feign client's commands only if code gives them `.group(\"{}\")`; in Java their group, and so their pool, was the client's name",
            printable(key)
        );
        Some(Diagnostic::about(Severity::Note, entry, message))
    };
    unreached.filter_map(note).collect()
}
