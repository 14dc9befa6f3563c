use std::{
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use tower_hystrix::{
    Config, Registry, Severity,
    configuration::{ConfigReport, Diagnostic, Section, SettingValue},
};

pub(crate) use crate::support::configs::{properties, toml, yaml};
use crate::support::logs::Log;

pub(crate) const TIMEOUT: &str = "execution.isolation.thread.timeoutInMilliseconds";
pub(crate) const STRATEGY: &str = "execution.isolation.strategy";
pub(crate) const LIMIT: &str = "execution.isolation.semaphore.maxConcurrentRequests";
pub(crate) const SIZE: &str = "hystrix.threadpool.default.coreSize";

/// A value and its source.
pub(crate) fn setting(
    report: &ConfigReport,
    section: Section,
    key: &str,
    property: &str,
) -> (String, String) {
    let mut settings = report.settings(section, key).into_iter();
    let setting = settings.find(|s| s.property == property).unwrap();
    let value = match setting.value {
        SettingValue::Unset => String::new(),
        SettingValue::Flag(flag) => flag.to_string(),
        SettingValue::Number(number) => number.to_string(),
        SettingValue::Text(text) => text,
        other => panic!("{other:?} is a new kind of value"),
    };
    (value, setting.source)
}

#[track_caller]
pub(crate) fn command(config: &Config, key: &str, property: &str) -> String {
    setting(&config.check().unwrap(), Section::Command, key, property).0
}

#[track_caller]
pub(crate) fn pool(config: &Config, key: &str, property: &str) -> String {
    setting(&config.check().unwrap(), Section::ThreadPool, key, property).0
}

#[track_caller]
pub(crate) fn size(config: &Config) -> String {
    pool(config, "any", "coreSize")
}

pub(crate) fn diagnostics(config: &Config) -> Vec<Diagnostic> {
    match config.check() {
        Ok(report) => report.diagnostics().to_vec(),
        Err(error) => error.diagnostics().to_vec(),
    }
}

pub(crate) fn all(config: &Config, severity: Severity) -> Vec<Diagnostic> {
    let mut found = diagnostics(config);
    found.retain(|diagnostic| diagnostic.severity == severity);
    found
}

/// Asserts that there is one diagnostic of this severity, at `line`, and that it says `words`.
#[track_caller]
pub(crate) fn assert_one(config: &Config, severity: Severity, line: usize, words: &str) {
    let found = all(config, severity);
    assert!(
        matches!(&found[..], [one] if one.line == Some(line) && one.message.contains(words)),
        "expected one {severity} at line {line} with {words:?}, got {:#?}",
        diagnostics(config)
    );
    assert_eq!(config.check().is_err(), severity == Severity::Error);
}

#[track_caller]
pub(crate) fn assert_clean(config: &Config) {
    config.clone().strict(true).check().unwrap();
}

static LOG: LazyLock<Log> = LazyLock::new(Log::global);

/// Every test gets its registry here, so that nothing is logged before the subscriber is set.
pub(crate) fn registry() -> Registry {
    LazyLock::force(&LOG);
    Registry::new()
}

/// Whether any test has logged a line with all of `parts`.
pub(crate) fn is_logged(parts: &[&str]) -> bool {
    LOG.text()
        .lines()
        .any(|line| parts.iter().all(|part| line.contains(part)))
}

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < give_up, "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}
