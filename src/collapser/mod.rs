//! Merges single lookups into batch calls.

mod batch;
mod batcher;
mod builder;
mod handle;
mod queue;
mod results;
mod snapshot;
mod state;

pub use builder::CollapserBuilder;
pub use handle::Collapser;
pub use results::{BatchResults, MissingResult};
pub use snapshot::{BatchSizes, CollapserCounts, CollapserSnapshot};
pub(crate) use state::CollapserState;

pub(crate) mod types {
    pub use super::handle::CollapserFuture;
}
