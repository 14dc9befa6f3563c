//! What a configuration comes to, for people to read.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Diagnostic,
    diagnostic::printable,
    entry::Place,
    interplay::{likely_group, without_code},
};
use crate::settings::{
    Assignment, DEFAULT_KEY, Isolation, Kind, Properties, Resolved, Section, Standing, Value,
    group_in_key, loose_key, table,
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
    pub(super) blank: Vec<Place>,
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

    /// The properties of `hystrix.stream`, which have no key.
    pub fn stream_settings(&self) -> Vec<ExplainedSetting> {
        let explain = |&property| ExplainedSetting::of(self.properties.stream.in_force(property));
        table::STREAM.iter().map(explain).collect()
    }

    /// A command's isolation, limit, timeout and breaker in plain words, a line for each.
    pub fn summary(&self, command: &str) -> Vec<String> {
        let settings = without_code(&self.properties, Section::Command, command);
        let timeout = if settings.get(&table::TIMEOUT_ENABLED) {
            format!(
                "A call times out after {:?}.",
                settings.get(&table::TIMEOUT)
            )
        } else {
            "A call never times out.".into()
        };
        vec![
            self.bulkhead(command, &settings),
            timeout,
            breaker(&settings),
        ]
    }

    fn bulkhead(&self, command: &str, settings: &Resolved) -> String {
        if settings.get(&table::ISOLATION) == Isolation::Semaphore {
            let limit = if settings.get(&table::ADAPTIVE_ENABLED) {
                let min = settings.get(&table::ADAPTIVE_MIN);
                let max = settings.get(&table::ADAPTIVE_MAX);
                format!("as latency allows, {min} to {max}")
            } else {
                settings.get(&table::MAX_CONCURRENT).to_string()
            };
            let rest = match settings.get(&table::MAX_WAIT) {
                wait if wait.is_zero() => "are rejected".into(),
                wait => format!("wait up to {wait:?}"),
            };
            return format!("SEMAPHORE isolation: {limit} calls run at once, and more {rest}.");
        }
        let chosen = settings.get(&table::THREAD_POOL_KEY);
        let key = chosen.as_deref().unwrap_or(likely_group(command));
        let pool = without_code(&self.properties, Section::ThreadPool, key);
        let (key, threads, queue) = (printable(key), pool.threads(), pool.queue_size());
        if group_in_key(command).is_some() {
            return format!(
                "THREAD isolation on the pool `{key}`: {threads} calls run at once, {queue} wait, and more are rejected. Keys that share a pool each get a part of it."
            );
        }
        let caveat = if chosen.is_some() {
            ""
        } else {
            " (or its group's)"
        };
        format!(
            "THREAD isolation on the pool `{key}`{caveat}: {threads} calls run at once, {queue} wait, and more are rejected."
        )
    }
}

fn breaker(settings: &Resolved) -> String {
    if !settings.get(&table::BREAKER_ENABLED) {
        return "The circuit breaker is off.".into();
    } else if settings.get(&table::FORCE_OPEN) {
        return "The circuit is forced open: every call is refused.".into();
    } else if settings.get(&table::FORCE_CLOSED) {
        return "The circuit is forced closed: it never opens.".into();
    }
    let mut when = format!(
        "{:?} hold at least {} calls and {}% of them failed",
        settings.get(&table::ROLLING_WINDOW),
        settings.get(&table::VOLUME_THRESHOLD),
        settings.get(&table::ERROR_PERCENTAGE),
    );
    let slow = settings.get(&table::SLOW_CALL_DURATION);
    if !slow.is_zero() {
        let share = settings.get(&table::SLOW_CALL_PERCENTAGE);
        when += &format!(" or {share}% took {slow:?}");
    }
    let in_a_row = settings.get(&table::CONSECUTIVE_FAILURES);
    if in_a_row > 0 {
        when += &format!(", or after {in_a_row} failures in a row");
    }
    let sleep = settings.get(&table::SLEEP_WINDOW);
    format!("The circuit opens when the last {when}; it admits a probe after {sleep:?}.")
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
