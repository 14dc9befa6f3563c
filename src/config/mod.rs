//! Hystrix's configuration files: from text to settings, with diagnostics and live reload.
//!
//! A load goes `sources` → `format` → `profiles` → `names` → `placeholders` →
//! `values` → `gateways` → `interplay`, and `load` leads it through them.

mod diagnostic;
mod entry;
mod feign;
mod format;
mod gateways;
mod given;
mod interplay;
mod load;
mod names;
mod placeholders;
mod profiles;
#[cfg(test)]
mod reference;
mod registry;
mod report;
mod sources;
mod stillness;
mod summary;
mod unread;
mod unused;
mod values;
mod watch;

pub use diagnostic::{ConfigError, Diagnostic, Severity};
pub use format::ConfigFormat;
pub use report::{ConfigReport, ExplainedSetting, SettingValue};
pub use sources::Config;
pub use watch::ConfigWatcher;

/// The target of this module's `tracing` events.
const LOG: &str = "tower_hystrix::config";
