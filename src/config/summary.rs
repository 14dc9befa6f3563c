//! What a command will do, in plain words.

use super::{
    diagnostic::printable,
    interplay::{likely_group, without_code},
    report::ConfigReport,
};
use crate::settings::{Isolation, Resolved, Section, group_in_key, table};

impl ConfigReport {
    /// A command's isolation, limit, timeout, breaker and any experiment in plain words, a line each.
    pub fn summary(&self, command: &str) -> Vec<String> {
        let settings = without_code(&self.properties, Section::Command, command);
        let mut lines = vec![
            self.bulkhead(command, &settings),
            timeout(&settings),
            breaker(&settings),
        ];
        lines.extend(experiment(&settings));
        lines
    }

    fn semaphore(&self, settings: &Resolved) -> String {
        let rest = match settings.get(&table::MAX_WAIT) {
            wait if wait.is_zero() => "are rejected".into(),
            wait => format!("wait up to {wait:?}"),
        };
        let switch = settings.assignment(&table::ADAPTIVE_ENABLED).source;
        if settings.get(&table::ADAPTIVE_ENABLED) {
            let (min, max) = settings.adaptive_bounds().into_inner();
            return format!(
                "SEMAPHORE isolation: {min} to {max} calls run at once, as the dependency's capacity allows, and more {rest}. The limit is adaptive ({switch})."
            );
        }
        let why = if settings.is_assigned(&table::ADAPTIVE_ENABLED) {
            format!(" The limit is fixed ({switch}).")
        } else if self.properties.stream.value(&table::ADAPTIVE) {
            let limit = settings.assignment(&table::MAX_CONCURRENT).source;
            format!(" The limit is fixed (implied by {limit}).")
        } else {
            " The limit is fixed.".into()
        };
        let limit = settings.get(&table::MAX_CONCURRENT);
        format!("SEMAPHORE isolation: {limit} calls run at once, and more {rest}.{why}")
    }

    fn bulkhead(&self, command: &str, settings: &Resolved) -> String {
        if settings.get(&table::ISOLATION) == Isolation::Semaphore {
            return self.semaphore(settings);
        }
        let chosen = settings.get(&table::THREAD_POOL_KEY);
        let key = chosen.as_deref().unwrap_or(likely_group(command));
        let pool = without_code(&self.properties, Section::ThreadPool, key);
        let (key, threads, queue) = (printable(key), pool.threads(), pool.queue_size());
        if group_in_key(command).is_some() {
            return format!(
                "THREAD isolation on the pool `{key}`: {threads} calls run at once, {queue} wait, and more are rejected. Keys that share a pool each get a part of it."
            );
        }
        let caveat = if chosen.is_some() {
            ""
        } else {
            " (or its group's)"
        };
        format!(
            "THREAD isolation on the pool `{key}`{caveat}: {threads} calls run at once, {queue} wait, and more are rejected."
        )
    }
}

fn timeout(settings: &Resolved) -> String {
    let timeout = settings.get(&table::TIMEOUT);
    if !settings.get(&table::TIMEOUT_ENABLED) {
        "A call never times out.".into()
    } else if settings.get(&table::INTERRUPT_ON_TIMEOUT) {
        format!("A call times out after {timeout:?}.")
    } else {
        let more = settings.get(&table::FINISH_TIMEOUT);
        format!("A call times out after {timeout:?}, and its work may go on for {more:?} more.")
    }
}

fn experiment(settings: &Resolved) -> Option<String> {
    let latency = settings.get(&table::INJECTED_LATENCY);
    let delays = settings.get(&table::INJECTED_DELAYS) * u32::from(!latency.is_zero());
    let faults = [
        (settings.get(&table::INJECTED_ERRORS), "fail".into()),
        (settings.get(&table::INJECTED_HANGS), "hang".into()),
        (delays, format!("wait {latency:?}")),
    ];
    let faults = faults.iter().filter(|(share, _)| *share > 0);
    let faults = Vec::from_iter(faults.map(|(share, fault)| format!("{share}% of calls {fault}")));
    let duration = settings.get(&table::EXPERIMENT_DURATION);
    (!faults.is_empty()).then(|| {
        format!(
            "If the code allows experiments, then for {duration:?} {}.",
            faults.join(", and ")
        )
    })
}

fn breaker(settings: &Resolved) -> String {
    if !settings.get(&table::BREAKER_ENABLED) {
        return "The circuit breaker is off.".into();
    } else if settings.get(&table::FORCE_OPEN) {
        return "The circuit is forced open: every call is refused.".into();
    } else if settings.get(&table::FORCE_CLOSED) {
        return "The circuit is forced closed: it never opens.".into();
    }
    let switch = settings.assignment(&table::ADAPTIVE_BREAKER).source;
    if settings.get(&table::ADAPTIVE_BREAKER) {
        return format!(
            "The circuit opens only when nothing succeeds; it admits probes early and often. The breaker is adaptive ({switch})."
        );
    }
    let mut when = format!(
        "{:?} hold at least {} calls and {}% of them failed",
        settings.get(&table::ROLLING_WINDOW),
        settings.get(&table::VOLUME_THRESHOLD),
        settings.get(&table::ERROR_PERCENTAGE),
    );
    let slow = settings.get(&table::SLOW_CALL_DURATION);
    if !slow.is_zero() {
        let share = settings.get(&table::SLOW_CALL_PERCENTAGE);
        when += &format!(" or {share}% took {slow:?}");
    }
    let in_a_row = settings.get(&table::CONSECUTIVE_FAILURES);
    if in_a_row > 0 {
        when += &format!(", or after {in_a_row} failures in a row");
    }
    let sleep = settings.get(&table::SLEEP_WINDOW);
    let why = match settings.is_assigned(&table::ADAPTIVE_BREAKER) {
        true => format!(" ({switch})"),
        false => String::new(),
    };
    format!(
        "The circuit opens when the last {when}; it admits a probe after {sleep:?}. The breaker is Hystrix's{why}."
    )
}
