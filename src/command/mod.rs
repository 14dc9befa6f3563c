//! A named dependency, whose layers follow live settings and keep metrics.
//!
//! Nothing here decides whether a call runs: it only composes the layers, and counts.

mod bind;
mod boundary;
mod bulkhead;
mod catalog;
mod handle;
mod key_table;
mod keyed;
mod layer;
mod meter;
mod parts;
mod registry;
#[cfg(feature = "retry")]
mod retry;
mod run;
mod settings;
mod snapshot;

pub(crate) use bind::Bind;
pub use boundary::{Boundary, BoundaryFuture};
pub use bulkhead::{Bulkhead, BulkheadFuture};
pub use handle::Command;
pub use keyed::{Keyed, KeyedLayer};
pub use layer::{CommandLayer, CommandService};
pub use meter::{Metered, MeteredFuture};
pub use parts::{CommandBreakerLayer, CommandBulkheadLayer, CommandTimeoutLayer, LiveTimeout};
pub use registry::Registry;
#[cfg(feature = "retry")]
pub use retry::{IdempotentMethods, RetryPolicy};
pub use run::{Borrowed, Owned, Run};
pub use settings::CommandSettings;
pub use snapshot::{CommandSnapshot, Snapshot};
