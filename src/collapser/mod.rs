//! Merges single lookups into batch calls.
//!
//! A [`Collapser`] gathers the keys that are asked for within a short time, looks them all up in
//! one call of a [`Command`](crate::Command), and hands each caller its own result.

mod batch;
mod batcher;
mod builder;
mod directory;
mod handle;
mod queue;
mod results;
mod snapshot;
mod state;

pub use builder::CollapserBuilder;
pub(crate) use directory::Collapsers;
pub use handle::{Collapser, CollapserFuture};
pub use results::{BatchResults, MissingResult};
pub use snapshot::{BatchSizes, CollapserCounts, CollapserSnapshot};
use state::CollapserState;
