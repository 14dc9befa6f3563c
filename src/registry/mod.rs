//! An application's commands, pools and collapsers, by name.
//!
//! A [`Registry`] makes each one on first use, and applies configuration to them all. Its
//! [`KeyedLayer`] makes a command for each route, host or other key of the requests.

mod commands;
mod drain;
mod handle;
mod key_table;
mod keyed;
mod leftovers;
mod snapshot;
mod suggestions;
#[cfg(any(feature = "config", feature = "dashboard"))]
mod unreached;

pub use drain::DrainError;
pub use handle::Registry;
pub use keyed::{Keyed, KeyedLayer};
pub use snapshot::Snapshot;
