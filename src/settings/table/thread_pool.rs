use std::time::Duration;

use super::{MILLIS, at_least, millis};
use crate::settings::{Kind, Value};

const MINUTE: Duration = Duration::from_secs(60);

properties! { POOL;
    /// How many calls run at once, unless a maximum size is in force.
    Hystrix CORE_SIZE as core_size: usize = "coreSize", at_least(0), Value::Number(10);
    /// How many threads the pool grows to before any call queues. It needs the next flag.
    Hystrix MAXIMUM_SIZE as maximum_size: usize = "maximumSize", at_least(0), Value::Number(10);
    /// Whether `maximumSize` is in force.
    Hystrix ALLOW_MAXIMUM_SIZE: bool =
        "allowMaximumSizeToDivergeFromCoreSize", Kind::Flag, Value::Flag(false);
    /// How long an idle thread stays. Core threads retire too.
    Hystrix KEEP_ALIVE as keep_alive: Duration =
        "keepAliveTimeMinutes", Kind::Time { unit: MINUTE, may_be_zero: true }, Value::Time(MINUTE);
    /// How many calls may wait for a thread, up to the next threshold. Zero or -1 means none.
    Hystrix MAX_QUEUE_SIZE as queue_size: i64 = "maxQueueSize", at_least(-1), Value::Number(-1);
    /// A second limit on the queue. The smaller of the two holds.
    Hystrix QUEUE_REJECTION_THRESHOLD: usize =
        "queueSizeRejectionThreshold", at_least(0), Value::Number(5);
    /// How far back the pool's rolling counts reach.
    Hystrix POOL_WINDOW: Duration = "metrics.rollingStats.timeInMilliseconds", MILLIS, millis(10_000);
    /// The window always has 10 buckets, which keeps a pool's memory fixed.
    Moot POOL_WINDOW_BUCKETS: usize = "metrics.rollingStats.numBuckets", at_least(1), Value::Number(10);
}
