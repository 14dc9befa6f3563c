//! The entry that wins for each property of each key, and the settings that they come to.

use std::collections::BTreeMap;

use super::{
    Diagnostic, Severity,
    entry::Entry,
    names::{Name, stray_words},
    placeholders::Placeholders,
    values,
};
use crate::settings::{
    Assignments, DEFAULT_KEY, Properties, Property, Section, Standing, Value, loose_key, table,
};

/// Whose settings these are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Stream,
    Key(Section, String),
    /// Every key with this [`loose_key`], which is all that an environment variable can name.
    Loose(Section, String),
}

#[derive(Clone, Copy)]
struct Line<'a> {
    name: Name<'a>,
    entry: &'a Entry,
    document: usize,
}

#[derive(Default)]
pub(super) struct Given<'a>(BTreeMap<Owner, Vec<Line<'a>>>);

impl<'a> Given<'a> {
    /// Adds an entry, which outranks those before it.
    pub(super) fn add(
        &mut self,
        name: Name<'a>,
        entry: &'a Entry,
        document: usize,
        placeholders: &mut Placeholders<'_>,
        found: &mut Vec<Diagnostic>,
    ) {
        let mut say = |severity, message: String| {
            found.push(Diagnostic::about(severity, entry, message));
        };
        let owner = match name.owner {
            None => Owner::Stream,
            Some((_, key)) if key.contains(char::REPLACEMENT_CHARACTER) => {
                let message = "has a key that is not in UTF-8; save the file as UTF-8";
                return say(Severity::Error, message.into());
            }
            Some((_, DEFAULT_KEY)) if name.property == &*table::THREAD_POOL_KEY => {
                let message = "has no effect under `default`; set it for each command by its key";
                return say(Severity::Warning, message.into());
            }
            Some((section, key)) if entry.translated && key != DEFAULT_KEY => {
                let message = format!(
                    "applies to each {} whose key is `{key}`, apart from letter case and punctuation",
                    section.name()
                );
                say(Severity::Note, message);
                Owner::Loose(section, loose_key(key))
            }
            Some((section, key)) => Owner::Key(section, key.into()),
        };
        let line = Line {
            name,
            entry,
            document,
        };
        let lines = self.0.entry(owner).or_default();
        let Some(before) = lines.iter_mut().find(|l| l.name.property == name.property) else {
            return lines.push(line);
        };
        let mut value = |entry| values::read(entry, name.property, placeholders).map(|r| r.value);
        if before.document == document && value(before.entry) != value(entry) {
            let (earlier, place) = (before.entry.quoted(), &before.entry.place);
            say(
                Severity::Warning,
                format!("is set twice, and replaces {earlier} at {place}; remove one of the two"),
            );
        }
        *before = line;
    }

    pub(super) fn key_count(&self) -> usize {
        self.0.len()
    }

    /// Reads the values. Only those that won are read, as in Spring.
    pub(super) fn evaluate(
        &mut self,
        placeholders: &mut Placeholders<'_>,
        found: &mut Vec<Diagnostic>,
    ) -> Properties {
        self.check_keys(found);
        let mut assigned = BTreeMap::new();
        for (owner, lines) in &self.0 {
            let mut assignments = Assignments::default();
            for line in lines {
                line.assign(&mut assignments, placeholders, found);
            }
            assigned.insert(owner.clone(), assignments);
        }
        self.spread_loose_keys(&mut assigned);

        let mut properties = Properties::default();
        for (owner, assignments) in assigned {
            let (keys, section, key) = match owner {
                Owner::Key(section, key) => (&mut properties.keys, section, key),
                Owner::Loose(section, key) => (&mut properties.loose_keys, section, key),
                Owner::Stream => {
                    properties.stream = assignments;
                    continue;
                }
            };
            keys.entry(section).or_default().insert(key, assignments);
        }
        properties
    }

    /// Gives each key that a file names what the environment says of it, where that came later.
    fn spread_loose_keys(&mut self, assigned: &mut BTreeMap<Owner, Assignments>) {
        let pairs = self.0.keys().filter_map(|owner| match owner {
            Owner::Key(section, key) if key != DEFAULT_KEY => {
                let loose = Owner::Loose(*section, loose_key(key));
                Some((owner.clone(), self.0.get(&loose)?.clone(), loose))
            }
            _ => None,
        });
        for (owner, loose_lines, loose) in pairs.collect::<Vec<_>>() {
            let lines = self.0.entry(owner.clone()).or_default();
            for line in loose_lines {
                let property = line.name.property;
                lines.retain(|own| own.name.property != property || own.document > line.document);
                let is_outranked = lines.iter().any(|own| own.name.property == property);
                let Some(held) = assigned[&loose].get(property).filter(|_| !is_outranked) else {
                    continue;
                };
                let (value, source) = (held.value.clone(), held.source.clone());
                let own = assigned.entry(owner.clone()).or_default();
                own.assign(property, value, source);
                lines.push(line);
            }
        }
    }

    /// Any key is valid, so a slip before the property only gives a key that nothing uses.
    fn check_keys(&mut self, found: &mut Vec<Diagnostic>) {
        let mut slips = Vec::new();
        for (owner, lines) in &self.0 {
            let Owner::Key(section, key) = owner else {
                continue;
            };
            let (meant, is_surely_a_slip) = match stray_words(*section, key) {
                Some((head, stray)) => {
                    let is_named = self.0.contains_key(&Owner::Key(*section, head.into()));
                    (head, head == DEFAULT_KEY || is_named || stray.contains('.'))
                }
                None if key == "*"
                    || key != DEFAULT_KEY && key.eq_ignore_ascii_case(DEFAULT_KEY) =>
                {
                    (DEFAULT_KEY, true)
                }
                None => continue,
            };
            let severity = if is_surely_a_slip {
                Severity::Warning
            } else {
                Severity::Note
            };
            found.extend(lines.iter().map(|line| {
                let owner = Some((*section, meant));
                let right = Name { owner, ..line.name }.spelling();
                let message = format!("applies only to the key `{key}`; did you mean `{right}`?");
                Diagnostic::about(severity, line.entry, message)
            }));
            if meant == DEFAULT_KEY && key.contains('.') {
                slips.push(owner.clone());
            }
        }
        for owner in slips {
            self.0.remove(&owner);
        }
    }

    /// The keys of a section, `default` among them if it is given.
    pub(super) fn keys(&self, section: Section) -> impl Iterator<Item = (&Owner, &str)> {
        self.0.keys().filter_map(move |owner| match owner {
            Owner::Key(own, key) | Owner::Loose(own, key) if *own == section => {
                Some((owner, &**key))
            }
            _ => None,
        })
    }

    pub(super) fn entries(&self, owner: &Owner) -> impl Iterator<Item = &'a Entry> {
        self.0.get(owner).into_iter().flatten().map(|l| l.entry)
    }

    pub(super) fn entry(&self, owner: &Owner, property: &Property) -> Option<&'a Entry> {
        let mut lines = self.0.get(owner)?.iter();
        Some(lines.find(|line| line.name.property == property)?.entry)
    }
}

impl Line<'_> {
    fn assign(
        &self,
        assignments: &mut Assignments,
        placeholders: &mut Placeholders<'_>,
        found: &mut Vec<Diagnostic>,
    ) {
        let (entry, property) = (self.entry, self.name.property);
        let mut say = |severity, message| found.push(Diagnostic::about(severity, entry, message));
        let reading = match values::read(entry, property, placeholders) {
            Ok(reading) => reading,
            Err(problem) => return say(Severity::Error, problem),
        };
        let right = self.name.spelling();
        if property.standing == Standing::Moot {
            say(
                Severity::Note,
                format!("has no effect here. {}", property.about),
            );
        } else if right != entry.name && property.standing == Standing::Hystrix {
            let message =
                format!("applies here, but Java Hystrix ignored it: it reads only `{right}`");
            say(Severity::Note, message);
        } else if reading.respelt && property.standing == Standing::Hystrix {
            let value = entry.quoted();
            let message = format!(
                "applies here, but Java Hystrix ignored {value}: it takes no quotes, and a strategy only in capitals"
            );
            say(Severity::Note, message);
        }
        if reading.value != Value::Unset {
            assignments.assign(property, reading.value, entry.place.source_of_setting());
        }
    }
}
