//! Adapters and fallbacks for tonic's clients and servers.

mod client;
mod fallback;
mod handler;
mod protocol;
mod server;
mod status;
mod wire;

pub use client::{GrpcClient, GrpcClientLayer};
pub use fallback::{GrpcMessageFallback, grpc_response};
pub use server::{GrpcServer, GrpcServerLayer};
