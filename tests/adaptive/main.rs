//! The adaptive policy, on the paused clock.

mod breaker;
mod overload;
mod policy;
mod recovery;
mod restraint;
#[cfg(feature = "axum")]
mod routes;
mod settings;
mod simulation;
#[path = "../support/mod.rs"]
mod support;
mod timers;

use crate::support::times::ms;
