//! One dependency at many addresses.

#[cfg(feature = "full")]
mod clients;
mod failover;
#[cfg(feature = "config")]
mod files;
mod fleet;
#[cfg(feature = "full")]
mod gateway;
mod hedging;
mod lists;
mod picking;
#[path = "../support/mod.rs"]
mod support;
#[cfg(all(feature = "dashboard", feature = "metrics"))]
mod watching;
