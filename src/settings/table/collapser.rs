use std::time::Duration;

use super::{INT_MAX, MILLIS, MILLIS_OR_ZERO, at_least, millis};
use crate::settings::{Kind, Value};

properties! { BATCHING, batching_setters;
    /// How many distinct keys make a batch full. A full batch leaves at once.
    Hystrix MAX_BATCH_SIZE fn max_requests_in_batch: usize =
        "maxRequestsInBatch", at_least(1), Value::Number(INT_MAX);
    /// The longest that a batch waits for more keys. While lookups keep coming, batches leave at
    /// this fixed rate.
    Hystrix BATCH_DELAY fn timer_delay: Duration =
        "timerDelayInMilliseconds", MILLIS_OR_ZERO, millis(10);
    /// How many distinct keys may wait for a batch to leave or to end, in all scopes together.
    Extra MAX_PENDING_KEYS fn max_pending_keys: usize =
        "maxPendingKeys", at_least(1), Value::Number(100_000);
    /// Whether a collapser that is built `cached` uses the request cache.
    Hystrix COLLAPSER_CACHE_ENABLED fn request_cache_enabled: bool =
        "requestCache.enabled", Kind::Flag, Value::Flag(true);
    /// How far back the collapser's rolling counts reach.
    Hystrix COLLAPSER_WINDOW fn rolling_window: Duration =
        "metrics.rollingStats.timeInMilliseconds", MILLIS, millis(10_000);
    /// How far back batch-size percentiles reach.
    Hystrix BATCH_SIZE_WINDOW fn batch_size_window: Duration =
        "metrics.rollingPercentile.timeInMilliseconds", MILLIS, millis(60_000);
}

properties! { COLLAPSER_MOOT;
    /// The window always has 10 buckets, which keeps a collapser's memory fixed.
    Moot COLLAPSER_WINDOW_BUCKETS: usize =
        "metrics.rollingStats.numBuckets", at_least(1), Value::Number(10);
    /// Percentiles are always kept, as they are in Hystrix 1.5.
    Moot BATCH_SIZE_ENABLED: bool = "metrics.rollingPercentile.enabled", Kind::Flag, Value::Flag(true);
    /// The batch-size window always has 6 buckets, which keeps a collapser's memory fixed.
    Moot BATCH_SIZE_BUCKETS: usize =
        "metrics.rollingPercentile.numBuckets", at_least(1), Value::Number(6);
    /// A histogram counts every batch, so there is no sample to size.
    Moot BATCH_SIZE_BUCKET_SIZE: usize =
        "metrics.rollingPercentile.bucketSize", at_least(0), Value::Number(100);
}
