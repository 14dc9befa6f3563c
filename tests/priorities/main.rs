//! Priority chooses what a full bulkhead refuses, and travels with the call.

mod bulkheads;
#[cfg(all(feature = "axum", feature = "reqwest"))]
mod hops;
#[path = "../support/mod.rs"]
mod support;
