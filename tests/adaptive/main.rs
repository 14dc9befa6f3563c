//! The adaptive policy, on the paused clock.

mod breaker;
mod overload;
mod policy;
mod recovery;
mod restraint;
mod rig;
#[cfg(feature = "axum")]
mod routes;
mod settings;
mod timers;
#[path = "../support/times.rs"]
mod times;

use crate::times::ms;
