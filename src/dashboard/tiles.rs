//! What the page is sent of each command, pool and collapser, at every tick.

use std::time::Duration;

use serde_json::Value;

use super::json::{millis, object, unix_millis};
use crate::{
    collapser::CollapserSnapshot,
    command::CommandSnapshot,
    context::Priority,
    metrics::{Condition, Diagnosis, Event, EventCounts},
    semaphore::LimitChange,
    settings::{Isolation, table},
    thread_pool::ThreadPoolSnapshot,
};

/// Only the events that happened.
pub(super) fn counts(counts: &EventCounts) -> Value {
    let happened = Event::ALL.iter().filter(|&&event| counts[event] > 0);
    happened
        .map(|&event| (event.name(), counts[event]))
        .collect()
}

/// Milliseconds, to the microsecond.
fn fine_millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

fn diagnosis(diagnosis: Diagnosis) -> Value {
    let mut described = object! {
        "condition": diagnosis.condition.to_string(),
        "calls": diagnosis.calls,
        "errors": diagnosis.errors,
    };
    if diagnosis.hanging > 0 {
        described["hanging"] = diagnosis.hanging.into();
    }
    if let Some(symptom) = diagnosis.symptom {
        described["symptom"] = symptom.to_string().into();
    }
    described
}

pub(super) fn command(command: &CommandSnapshot) -> Value {
    let (latency, settings) = (&command.latency, &command.settings);
    let percentile = |percent| fine_millis(latency.percentile(percent));
    let latency = (latency.count() > 0).then(|| {
        object! {
            "mean": fine_millis(latency.mean()),
            "p50": percentile(50.0),
            "p90": percentile(90.0),
            "p99": percentile(99.0),
            "p995": percentile(99.5),
        }
    });
    let mut now = diagnosis(command.diagnosis);
    if let Some(error) = command.diagnosis.example(&command.recent_errors)
        && command.diagnosis.condition.is_trouble()
    {
        now["cause"] = (*error.cause).into();
    }
    let mut described = object! {
        "name": &*command.key,
        "now": now,
        "group": &*command.group,
        "pool": (command.isolation == Isolation::Thread).then_some(&*command.thread_pool),
        "total": command.total.calls(),
        "totalErrors": command.total.outcomes().errors(),
        "counts": counts(&command.rolling),
        "latency": latency,
        "running": command.running,
        "peak": command.peak_running,
        "permits": command.permits_in_use,
        "limit": command.permit_limit,
        "circuit": circuit(command),
    };
    if command.is_limit_adaptive {
        let is_lifted = command.permit_limit >= settings.get(&table::ADAPTIVE_MAX);
        described["adaptive"] = object! { "isLifted": is_lifted, "change": command.last_limit_change.map(limit_change) };
    }
    if let Some(experiment) = &command.experiment {
        described["experiment"] = object! {
            "errors": experiment.error_percentage,
            "hangs": experiment.hang_percentage,
            "delays": experiment.latency_percentage,
            "latency": fine_millis(experiment.latency),
            "left": millis(experiment.time_left),
        };
    }
    // Where no call has a priority, this would only repeat the count.
    if Priority::ALL
        .into_iter()
        .any(|it| it != Priority::Normal && command.rejected(it) > 0)
    {
        let counts = Priority::ALL.map(|it| (it.as_str(), command.rejected(it)));
        described["rejected"] = Value::from_iter(counts);
    }
    described
}

fn limit_change(change: LimitChange) -> Value {
    object! {
        "from": change.from,
        "to": change.to,
        "cause": change.cause.to_string(),
        "time": unix_millis(change.at),
    }
}

fn circuit(
    CommandSnapshot {
        circuit, settings, ..
    }: &CommandSnapshot,
) -> Value {
    let mut described = object! {
        "state": circuit.state.to_string(),
        "calls": circuit.calls,
        "errors": circuit.errors,
        "volume": circuit.request_volume_threshold,
        "threshold": settings.get(&table::ERROR_PERCENTAGE),
    };
    // Most breakers are closed and have only the one rule, so the rest is sent where it applies.
    if circuit.forced {
        let is_enabled = settings.get(&table::BREAKER_ENABLED);
        described["held"] = if is_enabled { "forced" } else { "disabled" }.into();
    }
    if circuit.is_adaptive {
        described["adaptive"] = true.into();
    }
    if let Some(outage) = circuit.outage {
        described["outage"] = object! {
            "since": unix_millis(outage.since),
            "lasted": millis(outage.lasted),
            "cause": outage.cause.to_string(),
            "failedProbes": outage.failed_probes,
        };
    }
    if let Some(wait) = circuit.next_probe_in {
        described["probe"] = object! {
            "wait": millis(wait),
            "passed": circuit.successful_probes,
            "needed": settings.get(&table::PROBES_TO_CLOSE),
        };
    }
    if !settings.get(&table::SLOW_CALL_DURATION).is_zero() {
        let limit = settings.get(&table::SLOW_CALL_PERCENTAGE);
        described["slow"] = object! { "count": circuit.slow_calls, "limit": limit };
    }
    if let limit @ 1.. = settings.get(&table::CONSECUTIVE_FAILURES) {
        described["streak"] = object! { "count": circuit.consecutive_failures, "limit": limit };
    }
    described
}

/// A pool `is_overloaded` while it rejects calls of a command that is in trouble.
pub(super) fn pool(pool: &ThreadPoolSnapshot, is_overloaded: bool) -> Value {
    let calls = pool.rolling_executed + pool.rolling_rejected;
    let condition = match (is_overloaded, calls + pool.active as u64) {
        (true, _) => Condition::Overloaded,
        (false, 0) => Condition::Idle,
        (false, _) => Condition::Healthy,
    };
    object! {
        "name": &*pool.name,
        "now": object! { "condition": condition.to_string(), "calls": calls, "errors": pool.rolling_rejected },
        "total": pool.total_executed + pool.total_rejected,
        "totalErrors": pool.total_rejected,
        "executed": pool.rolling_executed,
        "rejected": pool.rolling_rejected,
        "active": pool.active,
        "peak": pool.peak_active,
        "limit": pool.maximum_size,
        "queued": pool.queued,
        "queueLimit": pool.queue_size,
        "threads": pool.threads,
    }
}

pub(super) fn collapser(collapser: &CollapserSnapshot) -> Value {
    let (rolling, total) = (collapser.rolling, collapser.total);
    object! {
        "name": &*collapser.key,
        "now": diagnosis(collapser.diagnosis),
        "total": total.keys_batched + total.cache_hits + total.rejected,
        "totalErrors": total.rejected,
        "keys": rolling.keys_batched,
        "batches": rolling.batches,
        "cacheHits": rolling.cache_hits,
        "rejected": rolling.rejected,
        "pending": collapser.pending_keys,
        "largest": collapser.batch_size.percentile(100.0),
    }
}
