//! Zuul and Spring Cloud Gateway, which set some of Hystrix's values in their own code.
//!
//! In Java such a value ranks as code does: above the key `default`, and below a command's own key.

mod cloud_gateway;
mod ribbon;
mod servers;
mod zuul;

pub(super) use self::zuul::is_zuuls;
use super::{
    Diagnostic, Severity,
    diagnostic::printable,
    entry::Entry,
    given::{Given, Owner},
    names::Name,
    placeholders::Placeholders,
    values,
};
use crate::settings::{
    Assignments, DEFAULT_KEY, Properties, Property, Section, Value, ValueSource, loose_key,
};

/// Adds the gateways' values to `properties`, and returns the entries that gave them.
pub(super) fn apply<'a>(
    entries: impl Iterator<Item = &'a Entry> + Clone,
    given: &Given<'a>,
    properties: &mut Properties,
    placeholders: &mut Placeholders<'a>,
    found: &mut Vec<Diagnostic>,
) -> Vec<&'a Entry> {
    let mut commands = GatewayCommands {
        given,
        properties,
        placeholders,
        found,
        used: Vec::new(),
    };
    let entries = entries.filter(|entry| !entry.text().is_empty());
    zuul::apply(entries.clone(), &mut commands);
    cloud_gateway::apply(entries.clone(), &mut commands);
    servers::apply(entries, &mut commands);
    commands.used
}

/// The commands' settings, as a gateway reads and adds to them.
struct GatewayCommands<'a, 'b> {
    given: &'b Given<'a>,
    properties: &'b mut Properties,
    placeholders: &'b mut Placeholders<'a>,
    found: &'b mut Vec<Diagnostic>,
    used: Vec<&'a Entry>,
}

impl<'a> GatewayCommands<'a, '_> {
    /// The entry's value, read as `property` would be. A bad one is reported.
    fn read(&mut self, entry: &'a Entry, property: &Property) -> Option<Value> {
        self.used.push(entry);
        let reading = values::read(entry, property, self.placeholders);
        let reading = reading.map_err(|problem| self.say(Severity::Error, entry, problem));
        Some(reading.ok()?.value)
    }

    fn say(&mut self, severity: Severity, entry: &Entry, message: String) {
        self.found.push(Diagnostic::about(severity, entry, message));
    }

    fn own(&self, key: &str) -> Option<&Assignments> {
        let section = Section::Command;
        let exact = self.properties.keys.get(&section);
        let loose = || {
            self.properties
                .loose_keys
                .get(&section)?
                .get(&loose_key(key))
        };
        exact.and_then(|keys| keys.get(key)).or_else(loose)
    }

    /// What `key` itself is given.
    fn value(&self, key: &str, property: &Property) -> Option<&Value> {
        Some(&self.own(key)?.get(property)?.value)
    }

    /// The `hystrix.` line that gives `key` another value than `value`.
    fn rival(&self, key: &str, property: &Property, value: &Value) -> Option<&'a Entry> {
        let owner = Owner::Key(Section::Command, key.into());
        let entry = self.given.entry(&owner, property);
        entry.filter(|_| self.value(key, property) != Some(value))
    }

    /// Applies a value that `entry` gives. It outranks `default`'s own line, and no other key's.
    fn set(&mut self, key: &str, property: &'static Property, value: Value, entry: &'a Entry) {
        let rival = self.rival(key, property, &value);
        let mut cancel = |loser: &Entry, winner: &Entry| {
            let (name, place) = (&winner.name, &winner.place);
            let message = format!("is cancelled by `{name}` at {place}; remove one of the two");
            self.say(Severity::Warning, loser, message);
        };
        match rival {
            Some(rival) if key == DEFAULT_KEY => cancel(rival, entry),
            Some(rival) => cancel(entry, rival),
            None => {}
        }
        if key == DEFAULT_KEY || self.value(key, property).is_none() {
            self.assign(key, property, value, entry.place.source_of_setting());
            let name = spelling(key, property);
            self.say(Severity::Note, entry, format!("sets `{name}`, as in Java"));
        }
    }

    /// Applies one of `gateway`'s own defaults. `entry` is the line that shows the file is for it.
    ///
    /// In Java that default outranked a line under `default`. Here the line wins, as its writer meant.
    fn presume(
        &mut self,
        gateway: &str,
        key: &str,
        property: &'static Property,
        value: Value,
        entry: &'a Entry,
    ) {
        self.used.push(entry);
        let spelt = property.spell(&value);
        if key != DEFAULT_KEY && self.value(key, property).is_some() {
            return;
        }
        if let Some(rival) = self.rival(DEFAULT_KEY, property, &value) {
            let message = format!(
                "applies here, but {gateway} ({}) ignored it and used {spelt} for its routes; remove this line to keep that, or else the gateway's keys",
                entry.place
            );
            self.say(Severity::Warning, rival, message);
        } else if self.value(DEFAULT_KEY, property).is_none() {
            self.assign(key, property, value, default_of(gateway, entry));
            let message = format!(
                "brings {gateway}'s default for `{}`, {spelt}",
                property.name
            );
            self.say(Severity::Note, entry, message);
        }
    }

    fn assign(
        &mut self,
        key: &str,
        property: &'static Property,
        value: Value,
        source: ValueSource,
    ) {
        let mut own = self.own(key).cloned().unwrap_or_default();
        own.assign(property, value, source);
        let keys = self.properties.keys.entry(Section::Command).or_default();
        keys.insert(key.into(), own);
    }
}

fn default_of(gateway: &str, entry: &Entry) -> ValueSource {
    let source = printable(&format!("{gateway}'s default, by {}", entry.place));
    ValueSource::Framework(source.into())
}

fn spelling(key: &str, property: &'static Property) -> String {
    let owner = Some((Section::Command, key));
    Name { owner, property }.spelling()
}
