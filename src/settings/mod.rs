//! The table of settings, and the ranking that picks each one's value.
//!
//! Builders, configuration files, `explain` and the reference page all read this one table.

// The table is the same in every build, and parts of it serve only configuration files.
#![cfg_attr(
    not(feature = "config"),
    allow(dead_code, unused_imports, unreachable_pub)
)]

mod address;
mod assignments;
mod invalid;
mod isolation;
mod keys;
mod observing;
mod policy;
mod properties;
mod property;
mod resolved;
pub(crate) mod table;

pub use address::Address;
pub(crate) use assignments::{Assignment, Assignments, ValueSource};
pub use invalid::InvalidSetting;
pub(crate) use keys::{DEFAULT_KEY, group_in_key, is_feigns, key_in_group, loose_key};
pub(crate) use properties::{CommandCode, Naming, Properties, ResolvedCommand};
pub use property::{Isolation, Section};
pub(crate) use property::{Kind, Property, Setting, SettingType, Standing, Value};
pub(crate) use resolved::Resolved;
pub use resolved::SettingSnapshot;
