//! Limits how many calls run at once, on the callers' own tasks.

mod adaptive;
mod future;
mod layer;
mod permit;
mod permits;
mod queue;
mod service;
mod wait;

pub use adaptive::{LimitCause, LimitChange};
pub use future::SemaphoreBulkheadFuture;
pub use layer::SemaphoreBulkheadLayer;
pub(crate) use permits::Permits;
pub use service::SemaphoreBulkhead;
