//! Adapters, a cache and fallbacks for any service of `http` types.

mod client;
mod protocol;
mod server;

pub use client::{HttpClient, HttpClientLayer};
pub(super) use protocol::{Http, http_options};
pub use server::{HttpServer, HttpServerLayer};
