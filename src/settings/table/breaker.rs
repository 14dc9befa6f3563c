use std::time::Duration;

use super::{MILLIS, MILLIS_OR_ZERO, PERCENT, at_least, millis};
use crate::settings::{Kind, Value};

properties! { BREAKER, breaker_setters;
    /// Whether the circuit opens only when nothing succeeds, and is probed early and often. Setting
    /// a threshold, a sleep window or another rule beside it, or more specifically, turns it off.
    Extra ADAPTIVE_BREAKER fn adaptive_breaker_enabled: bool =
        "circuitBreaker.adaptive.enabled", Kind::Flag, Value::Flag(false);
    /// How many calls the rolling window must hold before the circuit can open.
    Hystrix VOLUME_THRESHOLD fn request_volume_threshold: u32 =
        "circuitBreaker.requestVolumeThreshold", at_least(0), Value::Number(20);
    /// The share of errors in the rolling window, from 1 to 100, at which the circuit opens.
    Hystrix ERROR_PERCENTAGE fn error_threshold_percentage: u32 =
        "circuitBreaker.errorThresholdPercentage", PERCENT, Value::Number(50);
    /// How long the circuit stays open before it admits a probe.
    Hystrix SLEEP_WINDOW fn sleep_window: Duration =
        "circuitBreaker.sleepWindowInMilliseconds", MILLIS_OR_ZERO, millis(5000);
    /// How far back the breaker's counts reach, and a command's rolling counts.
    Hystrix ROLLING_WINDOW fn rolling_window: Duration =
        "metrics.rollingStats.timeInMilliseconds", MILLIS, millis(10_000);
    /// Whether bulkhead rejections always count as errors, as they do in Hystrix. Otherwise they
    /// count only while the window holds a timeout and no success.
    Extra COUNT_REJECTIONS fn count_rejections: bool =
        "circuitBreaker.countRejections", Kind::Flag, Value::Flag(false);
    /// How many errors in a row open the circuit, whatever the volume. Zero turns this off.
    Extra CONSECUTIVE_FAILURES fn consecutive_failure_threshold: u32 =
        "circuitBreaker.consecutiveFailureThreshold", at_least(0), Value::Number(0);
    /// How long a call must take to count as slow. Zero turns the slow-call rule off.
    Extra SLOW_CALL_DURATION fn slow_call_duration: Duration =
        "circuitBreaker.slowCallDurationInMilliseconds", MILLIS_OR_ZERO, millis(0);
    /// The share of slow calls in the rolling window, from 1 to 100, at which the circuit opens.
    Extra SLOW_CALL_PERCENTAGE fn slow_call_threshold_percentage: u32 =
        "circuitBreaker.slowCallThresholdPercentage", PERCENT, Value::Number(50);
    /// How many probes must succeed, one after another, to close the circuit.
    Extra PROBES_TO_CLOSE fn probes_to_close: u32 =
        "circuitBreaker.probesToClose", at_least(1), Value::Number(1);
    /// How long the sleep window may grow: it doubles, with jitter, at each failed probe. A value
    /// no longer than the sleep window, such as zero, keeps it fixed.
    Extra MAX_SLEEP_WINDOW fn max_sleep_window: Duration =
        "circuitBreaker.maxSleepWindowInMilliseconds", MILLIS_OR_ZERO, millis(0);
}

properties! { BREAKER_SWITCHES, breaker_switch_setters;
    /// Whether the breaker can refuse calls at all. Turning it off overrides any forcing.
    Hystrix BREAKER_ENABLED fn circuit_breaker_enabled: bool =
        "circuitBreaker.enabled", Kind::Flag, Value::Flag(true);
    /// Refuses every call, with no probes. It overrides forcing the circuit closed.
    Hystrix FORCE_OPEN fn force_open: bool =
        "circuitBreaker.forceOpen", Kind::Flag, Value::Flag(false);
    /// Admits every call, whatever the errors.
    Hystrix FORCE_CLOSED fn force_closed: bool =
        "circuitBreaker.forceClosed", Kind::Flag, Value::Flag(false);
}
