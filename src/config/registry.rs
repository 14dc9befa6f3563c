//! Putting a configuration in force.

use std::path::Path;

use super::{
    Config, ConfigError, Diagnostic, LOG, Severity,
    diagnostic::first_lines,
    entry::Location,
    load::{self, MAX_SHOWN},
    report::ConfigReport,
    sources::Files,
};
use crate::registry::Registry;

impl Registry {
    /// A registry with the settings of one file. Its warnings are logged.
    ///
    /// ```no_run
    /// let registry = tower_hystrix::Registry::from_file("application.yml")?;
    /// # Ok::<_, tower_hystrix::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load).
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let registry = Self::new();
        registry.load(&Config::new().file(path))?;
        Ok(registry)
    }

    /// Replaces the whole configuration, at any time, and logs its warnings. Breaker state, metrics
    /// and running calls are kept.
    ///
    /// While files are watched, use [`ConfigWatcher::load`](crate::ConfigWatcher::load): their next
    /// change would undo this.
    ///
    /// ```
    /// use tower_hystrix::{Config, ConfigFormat, Registry};
    ///
    /// let registry = Registry::new();
    /// let users = registry.command("users");
    ///
    /// let pushed = "hystrix.command.users.execution.isolation.semaphore.maxConcurrentRequests=50";
    /// registry.load(&Config::new().text("nacos", ConfigFormat::Properties, pushed))?;
    /// assert_eq!(users.snapshot().permit_limit, 50);
    /// # Ok::<_, tower_hystrix::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a source cannot be read or parsed, a value is bad, or a source that gave settings is now
    /// empty. The last good settings stay, and the log and the dashboard say so.
    pub fn load(&self, config: &Config) -> Result<ConfigReport, ConfigError> {
        self.load_from(config, &config.read_files())
    }

    pub(super) fn load_from(
        &self,
        config: &Config,
        files: &Files,
    ) -> Result<ConfigReport, ConfigError> {
        let outcome = load::load(config, files).and_then(|report| self.put_in_force(report));
        match &outcome {
            Ok(report) => {
                for warning in &report.properties.warnings {
                    tracing::warn!(target: LOG, "{warning}");
                }
                let notes = report.diagnostics().iter();
                for note in first_lines(notes.filter(|it| it.severity == Severity::Note), MAX_SHOWN)
                {
                    tracing::info!(target: LOG, "{note}");
                }
                tracing::info!(target: LOG, sources = ?config.sources, "configuration loaded");
            }
            Err(error) => {
                let mut alerts = first_lines(error.errors(), MAX_SHOWN);
                for alert in &mut alerts {
                    alert.insert_str(0, "configuration refused, so no setting has changed: ");
                    tracing::error!(target: LOG, "{alert}");
                }
                self.alert(alerts);
            }
        }
        outcome
    }

    fn put_in_force(&self, report: ConfigReport) -> Result<ConfigReport, ConfigError> {
        let before = self.properties();
        let gave_settings = |file: &&Location| before.sources.contains(&file.source);
        if let Some(emptied) = report.blank.iter().find(gave_settings) {
            let message = "is now empty, as after a failed write; to drop its settings, leave a comment in it";
            return Err(Diagnostic::error(emptied, message).into());
        }
        self.set_properties(report.properties.clone())
            .map_err(|invalid| {
                let message = format!(
                    "conflicts with a setting in code: {}",
                    invalid.without_value()
                );
                Diagnostic::error(&Location::of(0, "configuration"), message)
            })?;
        self.warn_of_renamed_keys(&before);
        Ok(report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: &str = "hystrix.threadpool.default.coreSize";

    fn load(registry: &Registry, pairs: &[(&str, &str)]) -> Vec<String> {
        registry.load(&Config::new().pairs(pairs.to_vec())).ok();
        [registry.alerts(), registry.properties().warnings.clone()].concat()
    }

    #[test]
    fn the_dashboard_shows_the_latest_failure_until_a_load_succeeds() {
        let registry = Registry::new();
        let warned = load(&registry, &[(SIZE, "3"), ("hystrix.nonsense", "1")]);
        assert_eq!(warned.len(), 1);

        load(&registry, &[(SIZE, "one")]);
        let failed = load(&registry, &[(SIZE, "two")]);
        assert!(failed[0].contains("no setting has changed") && failed[0].contains("`two`"));
        assert_eq!(failed[1..], warned);

        assert_eq!(load(&registry, &[(SIZE, "4")]), [""; 0]);
    }

    #[test]
    fn an_alert_leaves_the_settings_untouched() {
        let registry = Registry::new();
        let before = registry.properties();
        assert_eq!(load(&registry, &[(SIZE, "one")]).len(), 1);
        assert!(std::sync::Arc::ptr_eq(&before, &registry.properties()));
    }

    #[test]
    fn the_dashboard_is_given_only_the_first_warnings() {
        let pairs = (0..150).map(|n| (format!("hystrix.nonsense{n}"), 1));
        let registry = Registry::new();
        registry.load(&Config::new().pairs(pairs)).unwrap();
        assert_eq!(registry.properties().warnings[100..], ["and 50 more"]);
    }

    #[test]
    fn the_dashboard_shows_a_dropped_watcher_and_not_a_stopped_one() {
        let registry = Registry::new();
        registry.watch(Config::new()).unwrap().stop();
        assert_eq!(registry.alerts(), [""; 0]);
        drop(registry.watch(Config::new()).unwrap());
        assert!(registry.alerts()[0].contains("ConfigWatcher was dropped"));
    }
}
