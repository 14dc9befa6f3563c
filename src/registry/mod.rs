//! An application's commands, pools and collapsers by key, and the layer that makes a command for
//! each key of its requests.

mod commands;
mod drain;
mod handle;
mod key_table;
mod key_text;
mod keyed;
mod snapshot;

pub use drain::DrainError;
pub use handle::Registry;
pub use keyed::{Keyed, KeyedLayer};
pub use snapshot::Snapshot;
