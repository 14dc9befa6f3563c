//! The semaphore's adaptive limit, on the paused clock.

mod overload;
mod restraint;
mod rig;
mod settings;
mod timers;

use std::time::Duration;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}
