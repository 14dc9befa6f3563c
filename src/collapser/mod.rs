//! Merges single lookups into batch calls.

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
pub use handle::Collapser;
pub use results::{BatchResults, MissingResult};
pub use snapshot::{BatchSizes, CollapserCounts, CollapserSnapshot};
use state::CollapserState;

pub(crate) mod types {
    pub use super::handle::CollapserFuture;
}
