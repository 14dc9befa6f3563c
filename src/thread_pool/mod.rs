//! Runs calls on threads of their own, so that one that blocks holds up nobody else.

mod builder;
mod future;
mod handle;
mod job;
mod layer;
mod service;
mod shares;
mod slots;
mod workers;

pub use builder::ThreadPoolBuilder;
pub use future::ThreadPoolBulkheadFuture;
pub use handle::{ThreadPool, ThreadPoolSnapshot};
pub use layer::ThreadPoolBulkheadLayer;
pub use service::ThreadPoolBulkhead;
