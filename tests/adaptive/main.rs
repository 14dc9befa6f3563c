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

use std::time::Duration;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}
