//! The adapters, with default settings, against programs that others wrote: nginx and Python's
//! grpcio. `.ci/run` installs them; then `cargo test --all-features --test peers -- --ignored`.
#![cfg(all(feature = "full", unix))]

mod gateway;
mod grpc;
mod grpcio;
mod nginx;
mod patience;
mod script;
#[path = "../support/mod.rs"]
mod support;
mod tonic_peer;
