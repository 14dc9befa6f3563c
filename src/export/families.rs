//! The name, type and meaning of everything that is exported.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MetricKind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Debug)]
pub(super) struct Family {
    pub(super) name: &'static str,
    pub(super) kind: MetricKind,
    pub(super) help: &'static str,
}

macro_rules! families {
    ($($kind:ident $id:ident = $name:literal, $help:literal;)+) => {$(
        pub(super) static $id: Family = Family {
            name: concat!("hystrix_", $name),
            kind: MetricKind::$kind,
            help: $help,
        };
    )+};
}

families! {
    Gauge INFO = "command_info", "Always 1. Its labels give a command's group, pool and isolation.";
    Counter CALLS = "calls_total", "Calls that ended, each under exactly one outcome.";
    Counter EVENTS = "events_total", "What happened on top of an outcome, such as a fallback.";
    Counter REJECTED = "calls_rejected_total", "Calls that the bulkhead rejected, by their priority.";
    Counter THROTTLED = "calls_throttled_total", "Calls that the dependency throttled, or that were refused to keep within its quota.";
    Counter RATE_LIMITED = "calls_rate_limited_total", "Calls that were refused to keep to a stated rate or to a quota that was found.";
    Counter PASSED_ON = "calls_passed_on_total", "Failures that only passed on the refusal of a nested command.";
    Gauge CONDITION = "condition", "1 for the condition that the dashboard and the log give the command.";
    Histogram LATENCY = "latency_seconds", "How long calls took, with queueing and without fallbacks.";
    Histogram WAIT = "wait_seconds", "How long the calls that had to wait did so before they were sent.";
    Gauge WAITING = "calls_waiting", "Calls that wait for a permit or a rate limit, patient ones included.";
    Gauge RATE_LIMIT = "rate_limit_calls_per_second", "A stated rate, or a quota that was found, while the command keeps to it.";
    Gauge CIRCUIT_STATE = "circuit_state", "1 for the state that the breaker is in, else 0.";
    Gauge CIRCUIT_FORCED = "circuit_forced", "1 while the breaker is forced or disabled.";
    Gauge CIRCUIT_ADAPTIVE = "circuit_adaptive", "1 if the breaker is the adaptive one, and 0 if it is Hystrix's.";
    Gauge CIRCUIT_SLOW_CALLS = "circuit_slow_calls", "Calls in the breaker's window that were slow.";
    Gauge CIRCUIT_FAILURES_IN_A_ROW = "circuit_consecutive_failures", "Errors since the breaker's last success.";
    Gauge RUNNING = "calls_running", "Calls that are past the bulkhead and have not ended.";
    Gauge HANGING = "calls_hanging", "Running calls that have had no answer for much longer than usual.";
    Gauge PEAK_RUNNING = "calls_running_peak", "The most calls that ran at once in the rolling window.";
    Gauge PERMITS = "semaphore_permits_in_use", "Permits of the semaphore that are taken.";
    Gauge PERMIT_LIMIT = "semaphore_permit_limit", "How many permits the semaphore has now.";
    Gauge ADAPTIVE = "semaphore_adaptive", "1 if the semaphore's limit follows the dependency's capacity.";
    Gauge LIMIT_MOVED = "semaphore_limit_moved_timestamp_seconds", "When an adaptive limit last moved, and why.";
    Gauge FALLBACKS_RUNNING = "fallbacks_running", "Async fallbacks that are running.";
    Gauge OPEN_STREAMS = "streams_open", "Response streams that have been handed on and have not ended.";
    Gauge EXPERIMENT_LEFT = "experiment_seconds_left", "How long the running experiment will go on, or 0 if there is none.";
    Counter INJECTED = "injected_calls_total", "Calls that an experiment failed, hung or delayed.";
    Gauge OBSERVING = "observing", "1 while the command only observes.";
    Counter WOULD_HAVE = "would_have_total", "Observed calls that enforcing would have timed out or refused. Refusals are estimates.";
    Gauge SUGGESTED_TIMEOUT = "suggested_timeout_seconds", "The timeout that the observed calls suggest.";

    Gauge REPLICA_STATE = "replica_state", "1 for the state of a replica: in use, or why it is left out.";
    Gauge REPLICA_SHARE = "replica_share", "A replica's share of its command's attempts in the last ten seconds.";
    Gauge REPLICA_LATENCY = "replica_latency_seconds", "The moving average of the time of a replica's good answers.";
    Gauge REPLICA_RUNNING = "replica_running", "Attempts at a replica that have not ended.";

    Gauge POOL_THREADS = "thread_pool_threads", "Threads alive, busy or idle.";
    Gauge POOL_ACTIVE = "thread_pool_active", "Calls that hold a thread.";
    Gauge POOL_PEAK_ACTIVE = "thread_pool_active_peak", "The most calls that held a thread at once in the rolling window.";
    Gauge POOL_LIMIT = "thread_pool_active_limit", "How many calls may hold a thread at once.";
    Gauge POOL_QUEUED = "thread_pool_queued", "Calls that wait for a thread.";
    Gauge POOL_QUEUE_LIMIT = "thread_pool_queued_limit", "How many calls may wait for a thread.";
    Counter POOL_EXECUTED = "thread_pool_executed_total", "Calls that ran to their end on a thread.";
    Counter POOL_REJECTED = "thread_pool_rejected_total", "Calls rejected because the pool was full.";

    Counter COLLAPSER_KEYS = "collapser_keys_total", "Keys that left in a batch.";
    Counter COLLAPSER_BATCHES = "collapser_batches_total", "Batches that left.";
    Counter COLLAPSER_CACHE_HITS = "collapser_cache_hits_total", "Lookups that the request cache answered.";
    Counter COLLAPSER_REJECTED = "collapser_rejected_total", "Lookups that were refused because too many keys were pending.";
    Gauge COLLAPSER_PENDING = "collapser_keys_pending", "Keys that wait for their batch to leave or to end.";
}
