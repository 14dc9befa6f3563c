//! Shorthand for times.

use std::time::Duration;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const DAY: Duration = Duration::from_secs(24 * 3600);
