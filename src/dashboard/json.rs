//! What the stream's JSON and the page's have in common.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A JSON object. `json!` would pass the recursion limit on the long ones.
macro_rules! object {
    ($($name:literal: $value:expr),+ $(,)?) => {
        serde_json::Value::from_iter([$(($name, serde_json::Value::from($value))),+])
    };
}
pub(super) use object;

/// To the nearest millisecond, and within the Java `long` that Turbine reads.
pub(super) fn millis(time: Duration) -> i64 {
    ((time.as_micros() + 500) / 1000)
        .try_into()
        .unwrap_or(i64::MAX)
}

pub(super) fn unix_millis(time: SystemTime) -> i64 {
    millis(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}
