//! Adapters, a cache and fallbacks for any service of `http` types, such as axum's and hyper's.

mod cache;
mod cache_control;
mod cache_key;
mod client;
#[cfg(feature = "last-good")]
mod editions;
mod fallback;
#[cfg(feature = "last-good")]
mod freshness;
mod hop;
#[cfg(feature = "last-good")]
mod last_good;
mod protocol;
mod provenance;
mod server;
#[cfg(feature = "last-good")]
mod stored_response;
mod upstream;

pub use cache::{HttpCache, HttpCacheLayer};
pub use cache_key::HttpCacheKey;
#[cfg(feature = "reqwest")]
pub(super) use cache_key::OwnTimeout;
pub use client::{HttpClient, HttpClientLayer};
pub use fallback::ForwardFallback;
#[cfg(feature = "last-good")]
pub use last_good::LastGoodResponse;
pub(super) use protocol::{Http, http_options};
pub(super) use provenance::may_be_redirected;
#[cfg(feature = "reqwest")]
pub(super) use provenance::{HasUrl, Redirected};
pub use server::{HttpServer, HttpServerLayer};
#[cfg(feature = "tonic")]
pub(super) use server::{response_of, response_to_write, without_body};
pub use upstream::UpstreamFallback;
