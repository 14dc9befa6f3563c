//! Middleware that makes equal calls within one request share one execution.
//!
//! [`RequestCacheLayer`] keeps each result until the [`RequestScope`](crate::RequestScope) ends.
//! Outside a scope it caches nothing. [`InvalidateLayer`] clears what a write makes stale.

mod cache;
mod entries;
mod flight;
mod invalidate;
mod layer;
mod service;

pub(crate) use cache::Cache;
#[cfg(feature = "http")]
pub(crate) use invalidate::Write;
pub use invalidate::{Invalidate, InvalidateFuture, InvalidateLayer};
pub use layer::RequestCacheLayer;
pub use service::{RequestCache, RequestCacheFuture};
