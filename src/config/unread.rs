//! Hystrix keys that a load did not reach: in an inactive document, an unlisted file or a variable.

use super::{
    Config, ConfigFormat, Diagnostic, Severity,
    entry::{Document, Entry, Location},
    format,
    gateways::is_zuuls,
    names::{
        Meaning, Names,
        environment::{self, Variables},
    },
    profiles::Selection,
    sources::{self, ConfigInput},
};

fn first_setting<'a>(documents: impl Iterator<Item = &'a Document>) -> Option<&'a Entry> {
    let mut names = Names::default();
    let is_setting = |entry: &&Entry| {
        is_zuuls(entry) || matches!(names.meaning(&entry.name), Meaning::Setting(_))
    };
    documents.flatten().find(is_setting)
}

/// The warning for a file that gave no setting.
pub(super) fn nothing_in_force(file: &Location, selection: &Selection<'_>) -> Diagnostic {
    let is_own = |document: &&Document| document.iter().any(|it| it.place.rank == file.rank);
    match first_setting(selection.dormant.iter().copied().filter(is_own)) {
        Some(entry) => Diagnostic::at(
            Severity::Warning,
            &entry.place,
            "has no Hystrix keys in force: these belong to a profile that is not active; choose it as the profile",
        ),
        None => Diagnostic::at(
            Severity::Warning,
            file,
            "has no Hystrix keys in force; they begin with `hystrix.command`, `hystrix.threadpool` or `hystrix.collapser`",
        ),
    }
}

/// A mistyped profile looks just like one that has no document.
pub(super) fn no_profile_matched(selection: &Selection<'_>) -> Option<Diagnostic> {
    if selection.chose_any {
        return None;
    }
    let entry = first_setting(selection.dormant.iter().copied())?;
    let message = "this document is not in force, and no other was chosen by an active profile";
    Some(Diagnostic::at(Severity::Note, &entry.place, message))
}

/// Spring reads `application-prod.yml` beside `application.yml` unasked, and we read only the list.
pub(super) fn profile_files(
    config: &Config,
    rank: usize,
    profiles: &[String],
) -> impl Iterator<Item = Diagnostic> {
    let is_word = |name: &&String| {
        name.chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
    };
    let candidates = profiles
        .iter()
        .filter(is_word)
        .flat_map(|profile| format::EXTENSIONS.map(|(extension, _)| (profile, extension)));
    candidates.filter_map(move |(profile, extension)| {
        let ConfigInput::File(name, path) = &config.sources[rank] else {
            return None;
        };
        let stem = path.file_stem()?.display();
        let sibling_name = format!("{stem}-{profile}.{extension}");
        let sibling = path.with_file_name(&sibling_name);
        if config.paths().any(|listed| listed.file_name() == sibling.file_name()) {
            return None;
        }
        let place = Location::of(rank, name.clone());
        let text = format::decode(&sources::read(&sibling).ok()?, &place).ok()?;
        let documents = ConfigFormat::of(&sibling)?.parse(&text, &place, &mut Vec::new()).ok()?;
        first_setting(documents.iter()).map(|_| {
            let message = format!(
                "`{sibling_name}` beside it has Hystrix keys for an active profile, and is not read; add it after this file"
            );
            Diagnostic::at(Severity::Warning, &place, message)
        })
    })
}

/// Spring reads properties from the JSON in this variable. Its text is never shown: it holds passwords.
pub(super) fn application_json(variables: &Variables, rank: usize) -> Option<Diagnostic> {
    const NAME: &str = "SPRING_APPLICATION_JSON";
    let message = "is not read; give each Hystrix property in it a variable of its own, or add its value with `Config::text` as YAML";
    let place = Location::of(rank, environment::source_name(NAME));
    variables
        .contains_key(NAME)
        .then(|| Diagnostic::at(Severity::Note, &place, message))
}
