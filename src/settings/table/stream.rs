//! These have no key: their names follow `hystrix.` directly.

use std::time::Duration;

use super::{MILLIS, at_least, millis};
use crate::settings::{Kind, Value};

properties! { STREAM;
    /// Whether each command measures the limit and the breaker that are not set for it. It outranks
    /// `Registry::new` and `Registry::adaptive`.
    Extra ADAPTIVE: bool = "adaptive", Kind::Flag, Value::Flag(false);
    /// How often `hystrix.stream` and the dashboard send figures.
    Hystrix STREAM_INTERVAL: Duration = "stream.dashboard.intervalInMilliseconds", MILLIS, millis(500);
    /// How many clients may read `hystrix.stream` at once.
    Hystrix STREAM_MAX_CONNECTIONS: usize =
        "config.stream.maxConcurrentConnections", at_least(0), Value::Number(5);
}
