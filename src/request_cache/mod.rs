//! Makes equal calls within one request scope share one execution.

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
