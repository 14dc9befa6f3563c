//! The messages of `hystrix.stream`, field for field as Hystrix sends them.

use std::time::SystemTime;

use bytes::Bytes;
use serde_json::Value;

use super::json::{millis, object, unix_millis};
use crate::{
    circuit_breaker::CircuitState,
    collapser::CollapserSnapshot,
    command::CommandSnapshot,
    metrics::{Event, EventCounts},
    registry::Registry,
    settings::table,
    thread_pool::ThreadPoolSnapshot,
};

const PERCENTILES: [f64; 9] = [0.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.5, 100.0];

/// One tick's messages.
pub(super) fn render(registry: &Registry) -> Bytes {
    let (snapshot, now) = (registry.snapshot(), unix_millis(SystemTime::now()));
    let commands = snapshot.commands.iter().map(command);
    let pools = snapshot.thread_pools.iter();
    let pools = pools.filter(|pool| pool.total_executed > 0).map(pool);
    let collapsers = snapshot.collapsers.iter().map(collapser);

    let mut text = Vec::new();
    for mut message in commands.chain(pools).chain(collapsers) {
        message["currentTime"] = now.into();
        message["reportingHosts"] = 1.into();
        text.extend(b"data: ");
        serde_json::to_writer(&mut text, &message).expect("a Vec takes any JSON");
        text.extend(b"\n\n");
    }
    text.into()
}

fn percentiles(percents: &[f64], value: impl Fn(f64) -> Value) -> Value {
    let entry = |&percent: &f64| (percent.to_string(), value(percent));
    percents.iter().map(entry).collect()
}

/// Hystrix's count of requests, and of errors. Our breaker's own leaves out probes and rejections.
fn health(rolling: &EventCounts) -> (u64, u64) {
    let outcomes = rolling.outcomes();
    let errors = outcomes.errors() - outcomes.short_circuited;
    (outcomes.succeeded + errors, errors)
}

#[rustfmt::skip]
fn command(command: &CommandSnapshot) -> Value {
    let CommandSnapshot { circuit, rolling, latency, settings, .. } = command;
    let is_forced = |state| circuit.forced && circuit.state == state;
    let is_enabled = settings.get(&table::BREAKER_ENABLED);
    let (requests, errors) = health(rolling);
    let is_open = circuit.state != CircuitState::Closed;
    // With no probe in the window, 0% would draw an open circuit green.
    let error_percentage = (errors * 100).checked_div(requests).unwrap_or(if is_open { 100 } else { 0 });
    let timeout = millis(settings.get(&table::TIMEOUT));
    let fallback_limit = settings.get_assigned(&table::FALLBACK_MAX_CONCURRENT);
    let fallback_limit = fallback_limit.unwrap_or_else(|| settings.unset_fallback_limit());
    let latencies = percentiles(&PERCENTILES, |percent| millis(latency.percentile(percent)).into());
    object! {
        "type": "HystrixCommand",
        "name": &*command.key,
        "group": &*command.group,
        "threadPool": &*command.thread_pool,
        "isCircuitBreakerOpen": is_open,
        "requestCount": requests,
        "errorCount": errors,
        "errorPercentage": error_percentage,
        "rollingCountSuccess": rolling[Event::Success],
        "rollingCountFailure": rolling[Event::Failure],
        "rollingCountTimeout": rolling[Event::Timeout],
        "rollingCountShortCircuited": rolling[Event::ShortCircuited],
        "rollingCountThreadPoolRejected": rolling[Event::ThreadPoolRejected],
        "rollingCountSemaphoreRejected": rolling[Event::SemaphoreRejected],
        "rollingCountBadRequests": rolling[Event::BadRequest],
        "rollingCountFallbackSuccess": rolling[Event::FallbackSuccess],
        "rollingCountFallbackFailure": rolling[Event::FallbackFailure],
        "rollingCountFallbackRejection": rolling[Event::FallbackRejection],
        "rollingCountFallbackMissing": rolling[Event::FallbackMissing],
        // Hystrix's "emit" counts the values of an observable. A call here gives one response.
        "rollingCountEmit": 0,
        "rollingCountFallbackEmit": 0,
        "rollingCountExceptionsThrown": rolling[Event::ExceptionThrown],
        "rollingCountResponsesFromCache": rolling[Event::ResponseFromCache],
        "rollingCountCollapsedRequests": rolling[Event::Collapsed],
        "currentConcurrentExecutionCount": command.running,
        "rollingMaxConcurrentExecutionCount": command.peak_running,
        "latencyExecute_mean": millis(latency.mean()),
        "latencyExecute": latencies.clone(),
        "latencyTotal_mean": millis(latency.mean()),
        "latencyTotal": latencies,
        "propertyValue_circuitBreakerRequestVolumeThreshold": circuit.request_volume_threshold,
        "propertyValue_circuitBreakerSleepWindowInMilliseconds": millis(settings.get(&table::SLEEP_WINDOW)),
        "propertyValue_circuitBreakerErrorThresholdPercentage": settings.get(&table::ERROR_PERCENTAGE),
        "propertyValue_circuitBreakerForceOpen": is_forced(CircuitState::Open),
        "propertyValue_circuitBreakerForceClosed": is_enabled && is_forced(CircuitState::Closed),
        "propertyValue_circuitBreakerEnabled": is_enabled,
        "propertyValue_executionIsolationStrategy": command.isolation.to_string(),
        "propertyValue_executionIsolationThreadTimeoutInMilliseconds": timeout,
        "propertyValue_executionTimeoutInMilliseconds": timeout,
        "propertyValue_executionIsolationThreadInterruptOnTimeout": settings.get(&table::INTERRUPT_ON_TIMEOUT),
        "propertyValue_executionIsolationThreadPoolKeyOverride": settings.get(&table::THREAD_POOL_KEY).as_deref(),
        "propertyValue_executionIsolationSemaphoreMaxConcurrentRequests": command.permit_limit,
        "propertyValue_fallbackIsolationSemaphoreMaxConcurrentRequests": fallback_limit,
        "propertyValue_metricsRollingStatisticalWindowInMilliseconds": millis(settings.get(&table::ROLLING_WINDOW)),
        "propertyValue_requestCacheEnabled": settings.get(&table::REQUEST_CACHE_ENABLED),
        "propertyValue_requestLogEnabled": settings.get(&table::REQUEST_LOG_ENABLED),
    }
}

fn pool(pool: &ThreadPoolSnapshot) -> Value {
    let settings = &pool.settings;
    object! {
        "type": "HystrixThreadPool",
        "name": &*pool.name,
        "currentActiveCount": pool.active,
        "currentQueueSize": pool.queued,
        "currentPoolSize": pool.threads,
        "currentLargestPoolSize": pool.most_threads,
        "currentCorePoolSize": settings.get(&table::CORE_SIZE),
        "currentMaximumPoolSize": pool.maximum_size,
        "currentTaskCount": pool.total_executed + (pool.active + pool.queued) as u64,
        "currentCompletedTaskCount": pool.total_executed,
        "rollingCountThreadsExecuted": pool.rolling_executed,
        "rollingMaxActiveThreads": pool.peak_active,
        "rollingCountCommandRejections": pool.rolling_rejected,
        "propertyValue_queueSizeRejectionThreshold": settings.get(&table::QUEUE_REJECTION_THRESHOLD),
        "propertyValue_metricsRollingStatisticalWindowInMilliseconds": millis(settings.get(&table::POOL_WINDOW)),
    }
}

fn collapser(collapser: &CollapserSnapshot) -> Value {
    let (settings, sizes) = (&collapser.settings, &collapser.batch_size);
    object! {
        "type": "HystrixCollapser",
        "name": &*collapser.key,
        "rollingCountRequestsBatched": collapser.rolling.keys_batched,
        "rollingCountBatches": collapser.rolling.batches,
        "rollingCountResponsesFromCache": collapser.rolling.cache_hits,
        "batchSize_mean": sizes.mean(),
        "batchSize": percentiles(&PERCENTILES[1..], |percent| sizes.percentile(percent).into()),
        "propertyValue_maxRequestsInBatch": settings.get(&table::MAX_BATCH_SIZE),
        "propertyValue_timerDelayInMilliseconds": millis(settings.get(&table::BATCH_DELAY)),
        "propertyValue_requestCacheEnabled": settings.get(&table::COLLAPSER_CACHE_ENABLED),
    }
}
