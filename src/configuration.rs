//! Hystrix's configuration files, with live reload.
//!
//! A [`Config`] names the files and other sources to read, and a [`Registry`](crate::Registry)
//! applies them. Each mistake in them is a [`Diagnostic`], and a [`ConfigReport`] explains where
//! each setting's value came from.

pub use crate::{
    config::{
        Config, ConfigError, ConfigFormat, ConfigReport, ConfigWatcher, Diagnostic,
        ExplainedSetting, SettingValue, Severity,
    },
    settings::Section,
};
