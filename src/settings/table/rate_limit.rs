use std::time::Duration;

use super::{MILLIS, at_least, millis};
use crate::settings::{Kind, Value};

properties! { RATE_LIMIT;
    /// The most calls that are sent in any span of the next setting's length. If it is not set,
    /// there is no limit.
    Extra RATE_CALLS as rate_limit: Option<usize> = "rateLimit.calls", at_least(1), Value::Unset;
    /// The span that the rate limit counts calls in.
    Extra RATE_PERIOD as rate_limit: Duration = "rateLimit.periodInMilliseconds", MILLIS, millis(1000);
    /// Whether the command finds a quota from the calls that the dependency throttles, and keeps to
    /// it. The adaptive policy turns it on.
    Extra ADAPTIVE_RATE as adaptive_rate_enabled: bool =
        "rateLimit.adaptive.enabled", Kind::Flag, Value::Flag(false);
}
