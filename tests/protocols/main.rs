//! The adapters, against real servers and clients on loopback.
#![cfg(all(feature = "axum", feature = "tonic", feature = "reqwest-middleware"))]

mod bodies;
mod cache;
mod clients;
mod deadlines;
mod fallbacks;
mod finishing;
mod grpc;
mod grpc_support;
mod keys;
mod middleware;
mod nesting;
mod paced;
mod pushback;
mod servers;
mod shared_bodies;
mod stacks;
mod support;
mod uploads;
