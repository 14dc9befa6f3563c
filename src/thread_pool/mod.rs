//! Middleware that runs calls on threads of their own.
//!
//! [`ThreadPoolBulkheadLayer`] sends each call to a [`ThreadPool`], so that a call that blocks
//! holds up only that pool. For async code, a [semaphore](crate::semaphore) is cheaper.

mod builder;
mod future;
mod handle;
mod hook;
mod job;
mod layer;
mod service;
mod shares;
mod slots;
mod workers;

pub use builder::ThreadPoolBuilder;
pub use future::ThreadPoolBulkheadFuture;
pub use handle::{ThreadPool, ThreadPoolSnapshot};
pub(crate) use hook::StartHook;
pub use layer::ThreadPoolBulkheadLayer;
pub use service::ThreadPoolBulkhead;
