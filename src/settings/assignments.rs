//! Values given to some of a section's properties, at one level of the ranking.

use std::{fmt, sync::Arc};

use super::{InvalidSetting, Isolation, Property, Setting, Value, property::SettingType};

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ValueSource {
    BuiltIn,
    Code,
    /// An isolation strategy that nobody set, picked because this source configures its bulkhead.
    Implied(Isolation, Arc<ValueSource>),
    /// A switch of the adaptive policy that nobody set. It was turned on or off because of another
    /// setting, which came from this source.
    Follows(Arc<ValueSource>),
    /// A default that a Spring framework adds, because of the line at this place. It counts as not
    /// set.
    #[allow(dead_code, reason = "only configuration files have these")]
    Framework(Arc<str>),
    /// A place in the configuration, such as `application.yml:12`.
    Configuration(Arc<str>),
}

impl fmt::Display for ValueSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BuiltIn => "built-in",
            Self::Code => "code",
            Self::Implied(Isolation::Semaphore, cause) => {
                return write!(f, "implied by a semaphore setting in {cause}");
            }
            Self::Implied(Isolation::Thread, cause) => {
                return write!(f, "implied by a thread-pool setting in {cause}");
            }
            Self::Follows(cause) => return write!(f, "implied by {cause}"),
            Self::Framework(place) | Self::Configuration(place) => place,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Assignment {
    pub(crate) property: &'static Property,
    pub(crate) value: Value,
    pub(crate) source: ValueSource,
}

/// At most one [`Assignment`] for each property.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Assignments(Vec<Assignment>);

impl Assignments {
    /// Sets a value from code.
    pub(crate) fn set<T: SettingType>(&mut self, setting: &'static Setting<T>, value: T) {
        self.assign(setting, value.into_value(), ValueSource::Code);
    }

    pub(crate) fn assign(
        &mut self,
        property: &'static Property,
        value: Value,
        source: ValueSource,
    ) {
        self.0.retain(|held| held.property != property);
        self.0.push(Assignment {
            property,
            value,
            source,
        });
    }

    /// These assignments, with `newer` ones on top.
    pub(crate) fn merged(&self, newer: &Self) -> Self {
        let mut merged = self.clone();
        for Assignment {
            property,
            value,
            source,
        } in newer.0.iter().cloned()
        {
            merged.assign(property, value, source);
        }
        merged
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Assignment> {
        self.0.iter()
    }

    pub(crate) fn get(&self, property: &Property) -> Option<&Assignment> {
        self.0.iter().find(|held| held.property == property)
    }

    /// What was assigned to `property`, or else its built-in value.
    pub(crate) fn in_force(&self, property: &'static Property) -> Assignment {
        self.get(property).cloned().unwrap_or_else(|| Assignment {
            property,
            value: property.default.clone(),
            source: ValueSource::BuiltIn,
        })
    }

    /// The assigned value, or else the built-in one.
    pub(crate) fn value<T: SettingType>(&self, setting: &Setting<T>) -> T {
        self.get(setting)
            .map_or_else(|| setting.built_in(), |held| T::from_value(&held.value))
    }

    /// Checks each value alone. `key` names their owner in the error.
    pub(crate) fn check(&self, key: &str) -> Result<(), InvalidSetting> {
        self.0.iter().try_for_each(
            |Assignment {
                 property, value, ..
             }| {
                property
                    .check(value)
                    .map_err(|problem| InvalidSetting::new(key, property, value, problem))
            },
        )
    }
}
