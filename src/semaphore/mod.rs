//! Middleware that limits how many calls run at once.
//!
//! [`SemaphoreBulkheadLayer`] runs each call on its caller's own task, and rejects the calls that
//! are over its limit. For code that blocks its thread, use a [thread pool](crate::thread_pool).

mod adaptive;
mod layer;
mod permit;
mod permits;
mod service;
mod wait;

pub use adaptive::{LimitCause, LimitChange};
pub use layer::SemaphoreBulkheadLayer;
pub(crate) use permit::Permit;
pub(crate) use permits::Permits;
pub use service::{SemaphoreBulkhead, SemaphoreBulkheadFuture};
