//! One load, from the sources' bytes to checked settings.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Config, ConfigError, ConfigFormat, Diagnostic, Severity,
    diagnostic::first_lines,
    entry::{Document, Entry, Place},
    format,
    given::Given,
    interplay,
    names::{
        Meaning, Names,
        environment::{self, Variables},
    },
    placeholders::Placeholders,
    profiles::{self, Selection},
    report::ConfigReport,
    sources::{self, Files, Source},
};

/// How many of a load's findings the dashboard is given.
pub(super) const MAX_ON_DASHBOARD: usize = 100;

pub(super) fn load(config: &Config, files: &Files) -> Result<ConfigReport, ConfigError> {
    let variables = environment::of_process();
    let Parsed { documents, blank } = parse(config, files, &variables)?;
    let selection = profiles::select(&documents, &config.profiles, &variables)?;
    let in_force = || {
        let numbered = documents.iter().enumerate();
        numbered.filter(|(number, _)| selection.in_force[*number])
    };
    let mut placeholders = Placeholders::new(in_force().flat_map(|(_, d)| d), &variables);
    let (mut names, mut given, mut found) = (Names::default(), Given::default(), Vec::new());
    let (mut mistakes, mut sources_in_force) = (Vec::new(), BTreeSet::new());

    for (number, document) in in_force() {
        for entry in document {
            match names.meaning(entry.list_name()) {
                Meaning::Setting(name) => {
                    sources_in_force.insert(entry.place.rank);
                    given.add(name, entry, number, &mut placeholders, &mut found);
                }
                // A heading with nothing under it sets nothing.
                _ if entry.value.is_none() => {}
                Meaning::Mistake(message) => mistakes.push((entry, message)),
                Meaning::Neighbour(note) => {
                    found.push(Diagnostic::about(Severity::Note, entry, note));
                }
                Meaning::Unrelated => {}
            }
        }
    }
    let mut properties = given.evaluate(&mut placeholders, &mut found);
    // A value that was refused has left a gap, which would only give false findings.
    if !has_error(&found) {
        interplay::check(&given, &properties, &mut found);
    }
    for (entry, message) in mistakes {
        // A placeholder's variable can have any name, such as `HYSTRIX_COMMAND_TIMEOUT`.
        if !placeholders.reads(entry) {
            let message = name_cut_short(entry, &mut names).unwrap_or(message);
            found.push(Diagnostic::about(Severity::Warning, entry, message));
        }
    }
    for (rank, source) in config.sources.iter().enumerate() {
        let is_file = matches!(source, Source::File(..) | Source::Text(..));
        if is_file && !sources_in_force.contains(&rank) && !placeholders.drew_on(&source.name()) {
            let dormant = documents.iter().zip(&selection.in_force);
            let dormant = dormant
                .filter(|(_, in_force)| !**in_force)
                .flat_map(|(d, _)| d);
            found.push(nothing_in_force(Place::of(rank, source.name()), dormant));
        }
        found.extend(profile_files_left_out(config, rank, &selection.profiles));
    }

    found.extend(no_profile_matched(&documents, &selection));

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
    properties.warnings = first_lines(warnings, MAX_ON_DASHBOARD);
    properties.sources = sources_in_force
        .into_iter()
        .chain(
            (0..config.sources.len()).filter(|&r| placeholders.drew_on(&config.sources[r].name())),
        )
        .map(|rank| config.sources[rank].name())
        .collect();
    Ok(ConfigReport {
        properties: Arc::new(properties),
        diagnostics: found,
        blank,
    })
}

fn has_error(found: &[Diagnostic]) -> bool {
    found.iter().any(|d| d.severity == Severity::Error)
}

struct Parsed {
    documents: Vec<Document>,
    /// The files and texts that hold neither a value nor a comment.
    blank: Vec<Place>,
}

fn parse(config: &Config, files: &Files, variables: &Variables) -> Result<Parsed, ConfigError> {
    let (mut documents, mut blank, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let mut files = files.iter();
    for (rank, source) in config.sources.iter().enumerate() {
        let place = Place::of(rank, source.name());
        let mut parse = |format: ConfigFormat, bytes: &[u8]| {
            let text = format::decode(bytes, &place)?;
            let documents = format.parse(&text, &place)?;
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
            Source::File(_, path) => match (files.next(), ConfigFormat::of(path)) {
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
            Source::Text(_, format, text) => parse(*format, text.as_bytes()),
            Source::Pairs(pairs) => {
                let entry = |((name, value), number): (&(String, String), _)| {
                    Entry::new(name.trim(), Some(value.clone()), place.at(number))
                };
                Ok(vec![pairs.iter().zip(1..).map(entry).collect()])
            }
            Source::Environment => Ok(vec![environment::document(variables, rank)]),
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

/// `dormant` are the entries of the documents whose profiles are not active.
fn nothing_in_force<'a>(file: Place, dormant: impl Iterator<Item = &'a Entry>) -> Diagnostic {
    let mut own = dormant.filter(|entry| entry.place.rank == file.rank);
    let mut names = Names::default();
    match own.find(|entry| matches!(names.meaning(&entry.name), Meaning::Setting(_))) {
        Some(entry) => Diagnostic::at(
            Severity::Warning,
            &entry.place,
            "has no Hystrix keys in force: these belong to a profile that is not active; choose it as the profile",
        ),
        None => Diagnostic::at(
            Severity::Warning,
            &file,
            "has no Hystrix keys in force; they begin with `hystrix.command`, `hystrix.threadpool` or `hystrix.collapser`",
        ),
    }
}

/// A mistyped profile looks just like one that has no document.
fn no_profile_matched(documents: &[Document], selection: &Selection) -> Option<Diagnostic> {
    let numbered = documents.iter().zip(&selection.in_force);
    let mut dormant = numbered
        .filter(|(_, in_force)| !**in_force)
        .flat_map(|(d, _)| d);
    let mut names = Names::default();
    let entry = dormant.find(|entry| matches!(names.meaning(&entry.name), Meaning::Setting(_)))?;
    let message = "this document is not in force, and no other was chosen by an active profile";
    (!selection.chose_any).then(|| Diagnostic::at(Severity::Note, &entry.place, message))
}

/// Spring reads `application-prod.yml` beside `application.yml` unasked, and we read only the list.
fn profile_files_left_out(
    config: &Config,
    rank: usize,
    profiles: &BTreeSet<String>,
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
        let Source::File(name, path) = &config.sources[rank] else {
            return None;
        };
        let stem = path.file_stem()?.display();
        let sibling_name = format!("{stem}-{profile}.{extension}");
        let sibling = path.with_file_name(&sibling_name);
        if config.paths().any(|listed| listed.file_name() == sibling.file_name()) {
            return None;
        }
        let place = Place::of(rank, name.clone());
        let text = format::decode(&sources::read(&sibling).ok()?, &place).ok()?;
        let documents = ConfigFormat::of(&sibling)?.parse(&text, &place).ok()?;
        let mut names = Names::default();
        let is_setting = |entry: &Entry| matches!(names.meaning(&entry.name), Meaning::Setting(_));
        documents.iter().flatten().any(is_setting).then(|| {
            let message = format!(
                "`{sibling_name}` beside it has Hystrix keys for an active profile, and is not read; add it after this file"
            );
            Diagnostic::at(Severity::Warning, &place, message)
        })
    })
}
