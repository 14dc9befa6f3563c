use std::{sync::Arc, time::Duration};

use super::{MILLIS, MILLIS_OR_ZERO, at_least, millis};
use crate::settings::{Isolation, Kind, Value};

properties! { EXECUTION, execution_setters;
    /// Whether the command changes nothing about its calls, and only counts what it would have done.
    Extra OBSERVE_ONLY fn observe_only: bool = "observeOnly", Kind::Flag, Value::Flag(false);
    /// Which bulkhead guards the calls. If it is not set, a command uses its pool when a
    /// thread-pool setting or pool key applies to it and no semaphore setting is more specific.
    Hystrix ISOLATION fn isolation: Isolation =
        "execution.isolation.strategy", Kind::Isolation, Value::Isolation(Isolation::Semaphore);
    /// How long a call may take, queueing included, under either isolation.
    Hystrix TIMEOUT fn timeout: Duration =
        "execution.isolation.thread.timeoutInMilliseconds", MILLIS, millis(1000);
    /// Whether calls time out.
    Hystrix TIMEOUT_ENABLED fn timeout_enabled: bool =
        "execution.timeout.enabled", Kind::Flag, Value::Flag(true);
    /// Whether a timeout drops the call. If not, the caller still gets its timeout or fallback, and
    /// work that has begun goes on and keeps its permit or thread, under either isolation.
    Hystrix INTERRUPT_ON_TIMEOUT fn interrupt_on_timeout: bool =
        "execution.isolation.thread.interruptOnTimeout", Kind::Flag, Value::Flag(true);
    /// Whether a caller who leaves drops the call. If it is not set, the same as the setting for
    /// timeouts.
    Hystrix INTERRUPT_ON_CANCEL fn interrupt_on_cancel: bool =
        "execution.isolation.thread.interruptOnFutureCancel", Kind::Flag, Value::Flag(true);
    /// How long a call that is not interrupted may go on after its timeout, or after its caller left.
    Extra FINISH_TIMEOUT fn finish_timeout: Duration =
        "execution.finishTimeoutInMilliseconds", MILLIS, millis(600_000);
    /// How many calls the semaphore admits at once. Setting it fixes the limit, unless
    /// `adaptive.enabled` is set too: the limit then begins here.
    Hystrix MAX_CONCURRENT fn max_concurrent_requests: usize =
        "execution.isolation.semaphore.maxConcurrentRequests", at_least(1), Value::Number(10);
    /// How long a call may wait for the semaphore. Zero rejects at once.
    Extra MAX_WAIT fn max_wait: Duration =
        "execution.isolation.semaphore.maxWaitInMilliseconds", MILLIS_OR_ZERO, millis(0);
    /// Whether the semaphore's limit follows the dependency's capacity, between the next two settings.
    Extra ADAPTIVE_ENABLED fn adaptive_limit_enabled: bool =
        "execution.isolation.semaphore.adaptive.enabled", Kind::Flag, Value::Flag(false);
    /// The lowest that an adaptive limit goes.
    Extra ADAPTIVE_MIN fn min_adaptive_limit: usize =
        "execution.isolation.semaphore.adaptive.minLimit", at_least(1), Value::Number(1);
    /// The highest that an adaptive limit goes.
    Extra ADAPTIVE_MAX fn max_adaptive_limit: usize =
        "execution.isolation.semaphore.adaptive.maxLimit", at_least(1), Value::Number(10_000);
    /// Whether a response that is a stream keeps its permit until it ends, as providers count.
    Extra STREAMS_HOLD_PERMITS fn streams_hold_permits: bool =
        "execution.isolation.semaphore.streamsHoldPermits", Kind::Flag, Value::Flag(false);
    /// How many response streams may be open before the command rejects calls.
    Extra MAX_OPEN_STREAMS fn max_open_streams: usize =
        "execution.streams.maxOpen", at_least(1), Value::Number(10_000);
    /// Whether the fallback is tried.
    Hystrix FALLBACK_ENABLED fn fallback_enabled: bool =
        "fallback.enabled", Kind::Flag, Value::Flag(true);
    /// How many async fallbacks may run at once. Constant and synchronous ones have no limit. Under
    /// the adaptive policy, if it is not set, as many as the command's limit can admit.
    Hystrix FALLBACK_MAX_CONCURRENT fn fallback_max_concurrent_requests: usize =
        "fallback.isolation.semaphore.maxConcurrentRequests", at_least(1), Value::Number(10);
    /// How long an async fallback may take.
    Extra FALLBACK_TIMEOUT fn fallback_timeout: Duration =
        "fallback.timeoutInMilliseconds", MILLIS, millis(5000);
    /// Whether calls with a cache key use the request cache.
    Hystrix REQUEST_CACHE_ENABLED fn request_cache_enabled: bool =
        "requestCache.enabled", Kind::Flag, Value::Flag(true);
    /// Whether calls are written to the request log.
    Hystrix REQUEST_LOG_ENABLED fn request_log_enabled: bool =
        "requestLog.enabled", Kind::Flag, Value::Flag(true);
    /// How far back latency percentiles reach.
    Hystrix LATENCY_WINDOW fn latency_window: Duration =
        "metrics.rollingPercentile.timeInMilliseconds", MILLIS, millis(60_000);
}

properties! { POOL_CHOICE;
    /// The key of the command's thread pool. If it is not set, the group key.
    Hystrix THREAD_POOL_KEY as thread_pool: Option<Arc<str>> =
        "threadPoolKeyOverride", Kind::Text, Value::Unset;
}

properties! { COMMAND_MOOT;
    /// The window always has 10 buckets, and the breaker's 20, which keeps a command's memory fixed.
    Moot WINDOW_BUCKETS: usize =
        "metrics.rollingStats.numBuckets", at_least(1), Value::Number(10);
    /// The breaker takes no snapshots: it sees each call as it ends.
    Moot HEALTH_INTERVAL: Duration =
        "metrics.healthSnapshot.intervalInMilliseconds", MILLIS, millis(500);
    /// Percentiles are always kept, as they are in Hystrix 1.5.
    Moot LATENCY_ENABLED: bool =
        "metrics.rollingPercentile.enabled", Kind::Flag, Value::Flag(true);
    /// The latency window always has 6 buckets, which keeps a command's memory fixed.
    Moot LATENCY_BUCKETS: usize =
        "metrics.rollingPercentile.numBuckets", at_least(1), Value::Number(6);
    /// A histogram counts every call, so there is no sample to size.
    Moot LATENCY_BUCKET_SIZE: usize =
        "metrics.rollingPercentile.bucketSize", at_least(0), Value::Number(100);
}
