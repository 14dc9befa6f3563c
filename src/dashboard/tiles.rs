//! What the page is sent of each command, pool and collapser, at every tick.

use std::time::Duration;

use serde_json::Value;

use super::{
    json::{millis, object, unix_millis},
    wording::Wording,
};
use crate::{
    collapser::CollapserSnapshot,
    command::{CommandSnapshot, Observation},
    context::Priority,
    metrics::{Condition, Diagnosis, Event, EventCounts},
    replicas::ReplicaSnapshot,
    semaphore::LimitChange,
    settings::table,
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

pub(super) fn command(command: &CommandSnapshot, wording: Wording) -> Value {
    let latency = &command.latency;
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
        now["cause"] = wording.of(error).into();
    }
    let mut described = object! {
        "name": &*command.key,
        "now": now,
        "group": &*command.group,
        "total": command.total.calls(),
        "totalErrors": command.total_errors,
        "counts": counts(&command.rolling),
        "latency": latency,
        "running": command.running,
        "bulkhead": bulkhead(command),
        "circuit": circuit(command),
    };
    if let Some(experiment) = &command.experiment {
        described["experiment"] = object! {
            "errors": experiment.error_percentage,
            "hangs": experiment.hang_percentage,
            "delays": experiment.latency_percentage,
            "latency": fine_millis(experiment.latency),
            "left": millis(experiment.time_left),
        };
    }
    if let Some(seen) = command.observation.as_ref().filter(|it| it.is_active) {
        described["observing"] = observation(seen);
    }
    for replica in &command.replicas {
        let count = &mut described["replicas"][replica.state.to_string()];
        *count = (count.as_u64().unwrap_or(0) + 1).into();
    }
    let sharing = &command.sharing;
    if let Some((calls, period)) = sharing.rate_limit {
        let refused = sharing.refused_by_rate_limit;
        described["rateLimit"] =
            object! { "calls": calls, "period": millis(period), "refused": refused };
    }
    if sharing.quota.is_some() || command.throttled_calls > 0 {
        // The count of throttled calls includes those that were held back.
        let throttled = command
            .throttled_calls
            .saturating_sub(sharing.refused_by_quota);
        described["quota"] = object! { "rate": sharing.quota, "throttled": throttled, "refused": sharing.refused_by_quota };
    }
    if sharing.waiting > 0 || sharing.waited_calls > 0 {
        let mean = sharing
            .waited_time
            .div_f64(sharing.waited_calls.max(1) as f64);
        described["waits"] = object! { "now": sharing.waiting, "total": sharing.waited_calls, "mean": fine_millis(mean) };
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

fn observation(seen: &Observation) -> Value {
    let suggestion = seen.suggested_timeout.map(|timeout| {
        object! { "timeout": millis(timeout), "calls": seen.timed_calls, "tooFew": seen.has_too_few_calls() }
    });
    object! {
        "calls": seen.calls_since_change,
        "wouldHave": counts(&seen.would_have_since_change),
        "suggestion": suggestion,
    }
}

/// A row of a command's details.
pub(super) fn replica(replica: &ReplicaSnapshot) -> Value {
    object! {
        "address": replica.address.to_string(),
        "state": replica.state.to_string(),
        "share": replica.share,
        "latency": replica.latency.map(fine_millis),
        "running": replica.running,
    }
}

fn bulkhead(command: &CommandSnapshot) -> Value {
    let bulkhead = &command.bulkhead;
    let name = match (&bulkhead.pool, command.is_limit_adaptive) {
        (Some(pool), _) => &format!("Pool {pool}"),
        (None, true) => "Adaptive limit",
        (None, false) => "Fixed limit",
    };
    let mut described = object! {
        "name": name,
        "used": bulkhead.in_use,
        "peak": bulkhead.peak,
        "limit": bulkhead.limit,
    };
    if let Some(change) = command.last_limit_change
        && command.is_limit_adaptive
        && bulkhead.pool.is_none()
    {
        described["change"] = limit_change(change);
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

/// A pool is overloaded while it rejects calls of one of its `users` that is in trouble.
pub(super) fn pool(pool: &ThreadPoolSnapshot, users: &[&CommandSnapshot]) -> Value {
    let is_overloaded = users
        .iter()
        .any(|it| it.diagnosis.condition.is_trouble() && it.rolling[Event::ThreadPoolRejected] > 0);
    let calls = pool.rolling_executed + pool.rolling_rejected;
    let condition = match (is_overloaded, calls + pool.active as u64) {
        (true, _) => Condition::Overloaded,
        (false, 0) => Condition::Idle,
        (false, _) => Condition::Healthy,
    };
    object! {
        "name": &*pool.name,
        "now": object! { "condition": condition.to_string(), "calls": calls, "errors": pool.rolling_rejected },
        "users": users.len(),
        "firstUser": users.first().map(|it| &*it.key),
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
