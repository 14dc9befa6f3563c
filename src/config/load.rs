//! One load, from the sources' bytes to checked settings.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    Config, ConfigError, ConfigFormat, Diagnostic, Severity,
    diagnostic::first_lines,
    entry::{Document, Entry, Location},
    feign, format, gateways,
    given::Given,
    interplay::{self, without_code},
    names::{
        Meaning, Names,
        environment::{self, Variables},
    },
    placeholders::Placeholders,
    profiles,
    report::ConfigReport,
    sources::{ConfigInput, Files},
    unread,
};
use crate::settings::{DEFAULT_KEY, Section, table};

/// How many of a load's findings of one level the log and the dashboard are given.
pub(super) const MAX_SHOWN: usize = 100;
const MAX_KEYS: usize = 20_000;

pub(super) fn load(config: &Config, files: &Files) -> Result<ConfigReport, ConfigError> {
    let (variables, mut found) = (environment::of_process(), Vec::new());
    let Parsed { documents, blank } = parse(config, files, &variables, &mut found)?;
    let selection = profiles::select(&documents, &config.profiles, &variables)?;
    let entries = selection.in_force.iter().copied().flatten();
    let mut placeholders = Placeholders::new(entries.clone(), &variables);
    let (mut names, mut given) = (Names::default(), Given::default());
    let (mut mistakes, mut neighbours) = (Vec::new(), Vec::new());
    let mut sources_in_force = BTreeSet::new();

    for (number, document) in selection.in_force.iter().enumerate() {
        for entry in *document {
            match names.meaning(entry.list_name()) {
                Meaning::Setting(name) => {
                    sources_in_force.insert(entry.place.rank);
                    given.add(name, entry, number, &mut placeholders, &mut found);
                    check_key_count(given.key_count(), entry)?;
                }
                // A heading with nothing under it sets nothing.
                _ if entry.value.is_none() => {}
                Meaning::Mistake(message) => mistakes.push((entry, message)),
                Meaning::Neighbour(neighbour) => neighbours.push((entry, neighbour)),
                Meaning::Unrelated => {}
            }
        }
    }
    let mut properties = given.evaluate(&mut placeholders, &mut found);
    let applied = gateways::apply(
        entries.clone(),
        &given,
        &mut properties,
        &mut placeholders,
        &mut found,
    );
    if let Some(last) = applied.last() {
        check_key_count(properties.named_keys(Section::Command).count(), last)?;
    }
    sources_in_force.extend(applied.iter().map(|entry| entry.place.rank));
    // A value that was refused has left a gap, which would only give false findings.
    if !has_error(&found) {
        interplay::check(&given, &properties, &mut found);
        found.extend(feign::unreached_pools(entries, &given, &properties));
    }

    let applied: HashSet<_> = applied.iter().map(|entry| &entry.name).collect();
    let default = without_code(&properties, Section::Command, DEFAULT_KEY);
    for (entry, neighbour) in neighbours {
        let calls_time_out = default.get(&table::TIMEOUT_ENABLED);
        let finding = neighbour.finding(calls_time_out, applied.contains(&entry.name));
        found.extend(finding.map(|(severity, text)| Diagnostic::about(severity, entry, text)));
    }
    for (entry, message) in mistakes {
        // A placeholder's variable can have any name, such as `HYSTRIX_COMMAND_TIMEOUT`.
        if !placeholders.reads(entry) {
            let message = name_cut_short(entry, &mut names).unwrap_or(message);
            found.push(Diagnostic::about(Severity::Warning, entry, message));
        }
    }
    for (rank, source) in config.sources.iter().enumerate() {
        if placeholders.drew_on(&source.name()) {
            sources_in_force.insert(rank);
        }
        if matches!(source, ConfigInput::File(..) | ConfigInput::Text(..))
            && !sources_in_force.contains(&rank)
        {
            let file = Location::of(rank, source.name());
            found.push(unread::nothing_in_force(&file, &selection));
        }
        found.extend(unread::profile_files(config, rank, &selection.profiles));
    }
    found.extend(unread::no_profile_matched(&selection));

    found.sort_by_key(Diagnostic::position);
    for diagnostic in &mut found {
        if config.strict && diagnostic.severity == Severity::Warning {
            diagnostic.severity = Severity::Error;
        }
    }
    if has_error(&found) {
        return Err(ConfigError(found));
    }
    let warnings = found.iter().filter(|d| d.severity == Severity::Warning);
    properties.warnings = first_lines(warnings, MAX_SHOWN);
    let name = |rank: usize| config.sources[rank].name();
    properties.sources = sources_in_force.into_iter().map(name).collect();
    Ok(ConfigReport {
        properties: Arc::new(properties),
        diagnostics: found,
        blank,
    })
}

fn check_key_count(count: usize, last_added: &Entry) -> Result<(), Diagnostic> {
    if count <= MAX_KEYS {
        return Ok(());
    }
    let message = format!("takes the configuration past {MAX_KEYS} keys");
    Err(Diagnostic::about(Severity::Error, last_added, message))
}

fn has_error(found: &[Diagnostic]) -> bool {
    found.iter().any(|d| d.severity == Severity::Error)
}

struct Parsed {
    documents: Vec<Document>,
    /// The files and texts that hold neither a value nor a comment.
    blank: Vec<Location>,
}

fn parse(
    config: &Config,
    files: &Files,
    variables: &Variables,
    found: &mut Vec<Diagnostic>,
) -> Result<Parsed, ConfigError> {
    let (mut documents, mut blank, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let mut files = files.iter();
    for (rank, source) in config.sources.iter().enumerate() {
        let place = Location::of(rank, source.name());
        let mut parse = |format: ConfigFormat, bytes: &[u8]| {
            let text = format::decode(bytes, &place)?;
            let documents = format.parse(&text, &place, found)?;
            let has_comment = text
                .lines()
                .any(|line| line.trim_start().starts_with(['#', '!']));
            if !has_comment
                && documents
                    .iter()
                    .flatten()
                    .all(|entry| entry.value.is_none())
            {
                blank.push(place.clone());
            }
            Ok(documents)
        };
        let parsed = match source {
            ConfigInput::File(_, path) => match (files.next(), ConfigFormat::of(path)) {
                (Some(Ok(bytes)), Some(format)) => parse(format, bytes),
                (Some(Err(error)), _) => Err(Diagnostic::error(
                    &place,
                    format!("cannot be read: {error}"),
                )),
                _ => Err(Diagnostic::error(
                    &place,
                    "has an unknown format; its name must end in .yml, .yaml, .properties or .toml",
                )),
            },
            ConfigInput::Text(_, format, text) => parse(*format, text.as_bytes()),
            ConfigInput::Pairs(pairs) => {
                let entry = |((name, value), number): (&(String, String), _)| {
                    Entry::new(name.trim(), Some(value.clone()), place.at(number))
                };
                Ok(vec![pairs.iter().zip(1..).map(entry).collect()])
            }
            ConfigInput::Environment => {
                found.extend(unread::application_json(variables, rank));
                Ok(vec![environment::document(variables, rank)])
            }
        };
        match parsed {
            Ok(parsed) => documents.extend(parsed),
            Err(error) => errors.push(error),
        }
    }
    if errors.is_empty() {
        Ok(Parsed { documents, blank })
    } else {
        Err(ConfigError(errors))
    }
}

/// YAML reads `coreSize:10` as the value of the heading above it, and a properties file ends a name
/// at its first space.
fn name_cut_short(entry: &Entry, names: &mut Names) -> Option<String> {
    let (rest_of_name, _) = entry.text().split_once([':', '=', '：'])?;
    let whole = format!("{}.{rest_of_name}", entry.name);
    let Meaning::Setting(name) = names.meaning(&whole) else {
        return None;
    };
    let property = name.property.name;
    Some(if entry.name.ends_with(',') {
        "has no effect: a space ends its name; remove the space, as Feign's keys have none".into()
    } else {
        format!(
            "has no effect: `{property}` under it needs a plain colon and a space before its value"
        )
    })
}
