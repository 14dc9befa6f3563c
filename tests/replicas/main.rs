//! One dependency at many addresses.

#[cfg(feature = "full")]
mod clients;
mod failover;
#[cfg(feature = "config")]
mod files;
#[cfg(feature = "full")]
mod gateway;
mod hedging;
mod lists;
mod picking;
#[cfg(feature = "full")]
#[allow(dead_code, reason = "shared with other tests of programs")]
#[path = "../support/programs.rs"]
mod programs;
#[cfg(feature = "full")]
#[allow(dead_code, reason = "shared with the tests of the protocols")]
#[path = "../protocols/support.rs"]
mod protocols;
mod support;
#[path = "../support/times.rs"]
mod times;
#[cfg(all(feature = "dashboard", feature = "metrics"))]
mod watching;
