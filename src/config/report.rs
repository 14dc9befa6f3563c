//! What a configuration comes to, for people to read.

use std::{collections::BTreeSet, sync::Arc};

use super::{Diagnostic, entry::Location, interplay::without_code};
use crate::settings::{
    Assignment, DEFAULT_KEY, Kind, Properties, Section, Standing, Value, loose_key, table,
};

/// A configuration that loads: its warnings and notes, and the value that it gives each property.
///
/// It knows nothing of settings in code, and takes a command's group to be its key, or what
/// comes before the `#` of a keyed layer's key.
#[derive(Clone, Debug)]
pub struct ConfigReport {
    pub(super) properties: Arc<Properties>,
    pub(super) diagnostics: Vec<Diagnostic>,
    /// The files and texts that hold only white space.
    pub(super) blank: Vec<Location>,
}

/// One property of one key in a [`ConfigReport`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExplainedSetting {
    /// Its name, such as `circuitBreaker.forceOpen`.
    pub property: &'static str,
    /// Its value, before any other setting caps it.
    pub value: SettingValue,
    /// `built-in`, or a place such as `application.yml:12`.
    pub source: String,
    /// Whether it is one of Hystrix's properties that mean nothing here.
    pub is_moot: bool,
}

/// A value as Hystrix has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingValue {
    /// No value.
    Unset,
    /// `true` or `false`.
    Flag(bool),
    /// A count, or a time in the unit that the property names.
    Number(i64),
    /// A strategy or a key.
    Text(String),
}

impl ConfigReport {
    /// The warnings and notes, in the order of their lines.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// `default`, and then every key that the configuration names in `section`.
    pub fn keys(&self, section: Section) -> Vec<&str> {
        let named = self.properties.named_keys(section);
        let spelt_out: BTreeSet<_> = named.clone().map(loose_key).collect();
        let loose = self.properties.loosely_named_keys(section);
        let loose = loose.filter(|key| !spelt_out.contains(*key));
        [DEFAULT_KEY]
            .into_iter()
            .chain(named)
            .chain(loose)
            .collect()
    }

    /// Every property of any key, named in the configuration or not.
    pub fn settings(&self, section: Section, key: &str) -> Vec<ExplainedSetting> {
        let settings = without_code(&self.properties, section, key);
        settings.iter().map(ExplainedSetting::of).collect()
    }

    /// The properties that have no key: `hystrix.adaptive`, and those of the stream.
    pub fn stream_settings(&self) -> Vec<ExplainedSetting> {
        let explain = |&property| ExplainedSetting::of(self.properties.stream.in_force(property));
        table::STREAM.iter().map(explain).collect()
    }
}

impl ExplainedSetting {
    fn of(
        Assignment {
            property,
            value,
            source,
        }: Assignment,
    ) -> Self {
        let value = match (&value, property.kind) {
            (Value::Unset, _) => SettingValue::Unset,
            (Value::Flag(flag), _) => SettingValue::Flag(*flag),
            (Value::Number(number), _) => SettingValue::Number(*number),
            (Value::Time(time), Kind::Time { unit, .. }) => {
                SettingValue::Number((time.as_nanos() / unit.as_nanos()) as i64)
            }
            _ => SettingValue::Text(property.spell(&value)),
        };
        Self {
            property: property.name,
            value,
            source: source.to_string(),
            is_moot: property.standing == Standing::Moot,
        }
    }
}
