//! Adapters for reqwest, whose requests and responses are not the `http` types.

#[cfg(feature = "reqwest-middleware")]
mod bridge;
mod client;
mod convert;
#[cfg(feature = "reqwest-middleware")]
mod middleware;
mod replicas;

pub use client::{ReqwestClient, ReqwestLayer};
pub use convert::ReqwestFuture;
#[cfg(feature = "reqwest-middleware")]
pub use middleware::ReqwestMiddleware;
