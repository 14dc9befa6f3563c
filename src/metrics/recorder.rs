//! Where a command's layers write what happens.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::{
    COUNT_BUCKETS, Concurrency, Event, EventCounts, Latencies, LogEntry, Tally, event::EVENTS,
    histogram::Histogram,
};
use crate::{
    Error,
    settings::{Resolved, table},
    support::{Id, Timestamp},
};

#[derive(Debug)]
pub(crate) struct Recorder {
    pub(crate) id: Id,
    pub(crate) name: Arc<str>,
    pub(crate) concurrency: Concurrency,
    events: Tally<EVENTS, COUNT_BUCKETS>,
    latency: Histogram,
    writes_log: AtomicBool,
}

/// Rides on an error that a command has counted, so that its fallback can add to the same call.
#[derive(Clone, Debug)]
pub(crate) struct Receipt {
    pub(crate) command: Id,
    pub(crate) log: Option<LogEntry>,
}

impl Recorder {
    pub(crate) fn new(name: Arc<str>, settings: &Resolved) -> Self {
        let (now, window) = (Timestamp::now(), settings.get(&table::ROLLING_WINDOW));
        Self {
            id: Id::unique(),
            name,
            concurrency: Concurrency::new(now, window),
            events: Tally::new(now, window),
            latency: Histogram::new(now, settings.get(&table::LATENCY_WINDOW)),
            writes_log: AtomicBool::new(settings.get(&table::REQUEST_LOG_ENABLED)),
        }
    }

    pub(crate) fn configure(&self, settings: &Resolved) {
        let (now, window) = (Timestamp::now(), settings.get(&table::ROLLING_WINDOW));
        self.concurrency.set_window(now, window);
        self.events.set_window(now, window);
        self.latency
            .set_window(now, settings.get(&table::LATENCY_WINDOW));
        self.writes_log
            .store(settings.get(&table::REQUEST_LOG_ENABLED), Ordering::Relaxed);
    }

    /// Adds a call to the current scope's request log.
    #[inline]
    pub(crate) fn log_call(&self, now: Timestamp) -> Option<LogEntry> {
        self.writes_log
            .load(Ordering::Relaxed)
            .then(|| LogEntry::open(&self.name, now))?
    }

    #[inline]
    pub(crate) fn record(&self, now: Timestamp, event: Event, log: Option<&LogEntry>) {
        self.count(now, event, 1);
        if event.is_thrown() {
            self.count(now, Event::ExceptionThrown, 1);
        }
        if let Some(log) = log.filter(|_| event != Event::ExceptionThrown) {
            log.add(event, now);
        }
    }

    #[inline]
    pub(crate) fn count(&self, now: Timestamp, event: Event, times: u64) {
        self.events.add(now, event as usize, times);
    }

    /// Records how a call that began at `started` ended.
    #[inline]
    pub(crate) fn record_end(
        &self,
        started: Timestamp,
        now: Timestamp,
        event: Event,
        log: Option<&LogEntry>,
    ) {
        match event {
            Event::ShortCircuited | Event::SemaphoreRejected | Event::ThreadPoolRejected => {
                self.concurrency.advance(now);
            }
            _ => self.concurrency.advance_after_leave(now),
        }
        self.record(now, event, log);
        if event.is_timed() {
            self.latency.record_latency(now, now - started);
        }
    }

    /// Records what followed `error`, beside the call that ended in it.
    pub(crate) fn record_after(&self, error: &Error, event: Event) {
        let receipt = error.receipt().filter(|receipt| receipt.command == self.id);
        self.record(
            Timestamp::now(),
            event,
            receipt.and_then(|receipt| receipt.log.as_ref()),
        );
    }

    /// The rolling counts, and the totals.
    pub(crate) fn counts(&self, now: Timestamp) -> (EventCounts, EventCounts) {
        let reading = self.events.read(now);
        (EventCounts(reading.rolling), EventCounts(reading.total))
    }

    pub(crate) fn latencies(&self, now: Timestamp) -> Latencies {
        self.latency.latencies(now, self.id)
    }
}
