//! Adapters that put any stack of layers on an HTTP or gRPC client or server.
//!
//! The layers know only `Ok` and `Err`. An adapter knows its protocol: it turns a failing status
//! into an error on the way in to the stack, and an error into a status on the way out. This module
//! has what all adapters share, and each protocol has a module of its own.

mod adapter;
mod body;
#[cfg(feature = "tonic")]
pub mod grpc;
pub mod http;
mod keys;
mod refusal;
#[cfg(feature = "reqwest")]
pub mod reqwest;
#[cfg(feature = "axum")]
mod route_key;
mod sending;

pub use adapter::{AdapterFuture, Endpoint, EndpointFuture, FailedResponse, HttpStack};
pub use body::Body;
#[cfg(feature = "tonic")]
pub use keys::by_grpc_method;
pub use keys::by_host;
#[cfg(feature = "axum")]
pub use keys::{by_method_and_route, by_route};
#[cfg(feature = "axum")]
pub use route_key::RouteKey;
