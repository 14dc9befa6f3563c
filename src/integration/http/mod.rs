//! Adapters, a cache and fallbacks for any service of `http` types.

mod cache;
mod cache_key;
mod client;
mod fallback;
mod protocol;
mod server;

pub use cache::{HttpCache, HttpCacheLayer};
pub use cache_key::HttpCacheKey;
pub use client::{HttpClient, HttpClientLayer};
pub use fallback::{ForwardFallback, UpstreamFallback};
pub(super) use protocol::{Http, http_options};
pub use server::{HttpServer, HttpServerLayer};
