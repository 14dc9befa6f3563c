//! The value in force for every property of one key.

use std::{ops::RangeInclusive, time::Duration};

use super::{
    Assignments, InvalidSetting, Isolation, Property, Section, Setting, ValueSource,
    assignments::Assignment,
    policy,
    property::{SettingType, Standing},
    table,
};

/// A setting in force, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SettingSnapshot {
    /// Its name in a configuration file, such as `circuitBreaker.forceOpen`.
    pub property: &'static str,
    /// Its value, as a configuration file would spell it.
    pub value: String,
    /// `built-in`, `code`, or a place such as `application.yml:12`.
    pub source: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resolved {
    section: Section,
    /// Only what overrides a built-in value.
    assigned: Assignments,
    is_registry_adaptive: bool,
}

impl Resolved {
    /// Ranks `levels`, given from weakest to strongest, over the built-in values.
    pub(crate) fn new<'a>(
        section: Section,
        levels: impl IntoIterator<Item = &'a Assignments>,
    ) -> Self {
        let merge = |weaker: Assignments, stronger| weaker.merged(stronger);
        let assigned = levels.into_iter().fold(Assignments::default(), merge);
        Self {
            section,
            assigned,
            is_registry_adaptive: false,
        }
    }

    /// The settings of something built outside any registry.
    pub(crate) fn from_code(
        section: Section,
        key: &str,
        code: &Assignments,
    ) -> Result<Self, InvalidSetting> {
        let mut settings = Self::new(section, [code]);
        policy::settle_breaker(&mut settings, [code].into_iter());
        settings.checked(key)
    }

    /// These settings, outranked by `stronger`.
    pub(super) fn under(&self, stronger: &Assignments) -> Self {
        let assigned = self.assigned.merged(stronger);
        Self { assigned, ..*self }
    }

    /// A command's timeout, which is `Duration::MAX` while it is off.
    pub(crate) fn timeout(&self) -> Duration {
        match self.get(&table::TIMEOUT_ENABLED) {
            true => self.get(&table::TIMEOUT),
            false => Duration::MAX,
        }
    }

    pub(crate) fn get<T: SettingType>(&self, setting: &Setting<T>) -> T {
        self.assigned.value(setting)
    }

    /// The value, unless it is only the built-in one.
    pub(crate) fn get_assigned<T: SettingType>(&self, setting: &Setting<T>) -> Option<T> {
        self.is_assigned(setting).then(|| self.get(setting))
    }

    pub(crate) fn is_assigned(&self, property: &Property) -> bool {
        self.assigned.get(property).is_some()
    }

    pub(super) fn imply_isolation(&mut self, isolation: Isolation, cause: ValueSource) {
        let source = ValueSource::Implied(isolation, cause.into());
        self.assigned
            .assign(&table::ISOLATION, isolation.into_value(), source);
    }

    pub(super) fn imply<T: SettingType>(
        &mut self,
        setting: &'static Setting<T>,
        value: T,
        cause: ValueSource,
    ) {
        let source = ValueSource::Follows(cause.into());
        self.assigned.assign(setting, value.into_value(), source);
    }

    pub(super) fn mark_registry_adaptive(&mut self) {
        self.is_registry_adaptive = true;
    }

    /// The semaphore's limit, if a user has set it.
    pub(crate) fn chosen_limit(&self) -> Option<usize> {
        let source = self.assignment(&table::MAX_CONCURRENT).source;
        let is_chosen = !matches!(source, ValueSource::BuiltIn | ValueSource::Framework(_));
        is_chosen.then(|| self.get(&table::MAX_CONCURRENT))
    }

    /// How many async fallbacks may run at once if no setting gives their limit.
    ///
    /// An adaptive limit is lowest just when fallbacks are most needed, so they get its maximum.
    pub(crate) fn unset_fallback_limit(&self) -> usize {
        let built_in = table::FALLBACK_MAX_CONCURRENT.built_in();
        if self.get(&table::ADAPTIVE_ENABLED) {
            built_in.max(self.get(&table::ADAPTIVE_MAX))
        } else if self.is_registry_adaptive {
            built_in.max(self.get(&table::MAX_CONCURRENT))
        } else {
            built_in
        }
    }

    pub(crate) fn assignment(&self, property: &'static Property) -> Assignment {
        self.assigned.in_force(property)
    }

    /// Every property of the section, in the table's order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Assignment> {
        self.section
            .properties()
            .map(|property| self.assignment(property))
    }

    /// The properties that have an effect.
    pub(crate) fn snapshot(&self) -> Vec<SettingSnapshot> {
        self.iter()
            .filter(|held| held.property.standing != Standing::Moot)
            .map(
                |Assignment {
                     property,
                     value,
                     source,
                 }| SettingSnapshot {
                    property: property.name,
                    value: property.spell(&value),
                    source: source.to_string(),
                },
            )
            .collect()
    }

    /// How many calls a pool with these settings runs at once.
    pub(crate) fn threads(&self) -> usize {
        let core = self.get(&table::CORE_SIZE);
        if self.get(&table::ALLOW_MAXIMUM_SIZE) {
            core.max(self.get(&table::MAXIMUM_SIZE))
        } else {
            core
        }
    }

    /// How many calls a pool with these settings lets wait.
    pub(crate) fn queue_size(&self) -> usize {
        let size = usize::try_from(self.get(&table::MAX_QUEUE_SIZE)).unwrap_or(0);
        size.min(self.get(&table::QUEUE_REJECTION_THRESHOLD))
    }

    /// Whether the pool's queue is the adaptive policy's, and not one that the user has set.
    pub(crate) fn is_queue_measured(&self) -> bool {
        let source = self.assignment(&table::MAX_QUEUE_SIZE).source;
        matches!(source, ValueSource::Follows(_))
    }

    /// The calls and the period of a command's rate limit, if it has one.
    pub(crate) fn rate_limit(&self) -> Option<(usize, Duration)> {
        Some((self.get(&table::RATE_CALLS)?, self.get(&table::RATE_PERIOD)))
    }

    /// The limits that a command's adaptive semaphore may take.
    pub(crate) fn adaptive_bounds(&self) -> RangeInclusive<usize> {
        self.get(&table::ADAPTIVE_MIN)..=self.get(&table::ADAPTIVE_MAX)
    }

    /// Checks each value, and the values against each other.
    pub(crate) fn checked(self, key: &str) -> Result<Self, InvalidSetting> {
        self.assigned.check(key)?;
        match self.conflict() {
            None => Ok(self),
            Some((property, problem)) => Err(InvalidSetting::new(
                key,
                property,
                &self.assignment(property).value,
                problem,
            )),
        }
    }

    fn conflict(&self) -> Option<(&'static Property, String)> {
        let in_code = |property| self.assignment(property).source == ValueSource::Code;
        match self.section {
            Section::ThreadPool if self.threads() == 0 => {
                Some((&table::CORE_SIZE, "a pool needs at least one thread".into()))
            }
            // If a file sets a maximum below the core size, Hystrix uses the core size. So this is
            // an error only in code.
            Section::ThreadPool
                if matches!(
                    self.assignment(&table::CORE_SIZE).source,
                    ValueSource::Code | ValueSource::BuiltIn
                ) && in_code(&table::MAXIMUM_SIZE)
                    && self.get(&table::MAXIMUM_SIZE) < self.get(&table::CORE_SIZE) =>
            {
                Some((
                    &table::MAXIMUM_SIZE,
                    format!("must be at least {}", *table::CORE_SIZE),
                ))
            }
            Section::Command if self.adaptive_bounds().is_empty() => {
                let (min, max) = self.adaptive_bounds().into_inner();
                // Name a value that someone set, so that the error can point at its line.
                Some(if self.is_assigned(&table::ADAPTIVE_MAX) {
                    let problem =
                        format!("must be at least {}, which is {min}", *table::ADAPTIVE_MIN);
                    (&table::ADAPTIVE_MAX, problem)
                } else {
                    let problem =
                        format!("must be at most {}, which is {max}", *table::ADAPTIVE_MAX);
                    (&table::ADAPTIVE_MIN, problem)
                })
            }
            Section::Command
                if self.get(&table::INJECTED_ERRORS) + self.get(&table::INJECTED_HANGS) > 100 =>
            {
                let problem = format!("with {} it must be at most 100", *table::INJECTED_ERRORS);
                Some((&table::INJECTED_HANGS, problem))
            }
            Section::Command
                if self.get(&table::STREAMS_HOLD_PERMITS)
                    && self.get(&table::ISOLATION) == Isolation::Thread =>
            {
                let problem = format!(
                    "a pool has no permits, so limit its streams with {}",
                    *table::MAX_OPEN_STREAMS
                );
                Some((&table::STREAMS_HOLD_PERMITS, problem))
            }
            _ => None,
        }
    }
}
