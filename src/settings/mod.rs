//! The table of settings, and the ranking that picks each one's value.
//!
//! Builders, configuration files, `explain` and the reference page all read this one table.

mod assignments;
mod invalid;
mod properties;
mod property;
mod resolved;
pub(crate) mod table;

pub(crate) use assignments::{Assignments, Source};
pub use invalid::InvalidSetting;
pub(crate) use properties::{Properties, ResolvedCommand};
pub use property::{Isolation, Section};
pub(crate) use property::{Kind, Property, Setting, Value};
pub(crate) use resolved::Resolved;
pub use resolved::SettingSnapshot;
#[cfg(feature = "config")]
pub(crate) use {
    assignments::Assignment,
    properties::{DEFAULT_KEY, loose_key},
    property::Standing,
};
