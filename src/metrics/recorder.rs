//! Where a command's layers write what happens.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering},
};

use super::{
    COUNT_BUCKETS, Concurrency, Event, EventCounts, Latencies, LogEntry, Monitor, Outcomes,
    Receipt, Tally, event::EVENTS, histogram::Histogram, marker::is_counted_outside, trace_after,
};
use crate::{
    context::Priority,
    error::{Error, Knob, Reason},
    judge::ErrorKind,
    settings::{Resolved, table},
    support::{Id, Place, Places, Timestamp},
};

#[derive(Debug)]
pub(crate) struct Recorder {
    pub(crate) id: Id,
    pub(crate) name: Arc<str>,
    pub(crate) concurrency: Concurrency,
    pub(crate) monitor: Monitor,
    events: Tally<EVENTS, COUNT_BUCKETS>,
    latency: Histogram,
    rejected_by_priority: [AtomicU64; Priority::ALL.len()],
    writes_log: AtomicBool,
    /// The command has a retry policy.
    pub(crate) may_retry: AtomicBool,
    pub(crate) open_streams: Places,
    max_open_streams: AtomicUsize,
}

impl Recorder {
    pub(crate) fn new(name: Arc<str>, settings: &Resolved) -> Self {
        let (now, window) = (Timestamp::now(), settings.get(&table::ROLLING_WINDOW));
        Self {
            id: Id::unique(),
            name,
            concurrency: Concurrency::new(now, window),
            monitor: Monitor::new(),
            events: Tally::new(now, window),
            latency: Histogram::new(now, settings.get(&table::LATENCY_WINDOW)),
            rejected_by_priority: Default::default(),
            may_retry: AtomicBool::new(false),
            open_streams: Places::default(),
            max_open_streams: AtomicUsize::new(settings.get(&table::MAX_OPEN_STREAMS)),
            writes_log: AtomicBool::new(settings.get(&table::REQUEST_LOG_ENABLED)),
        }
    }

    pub(crate) fn configure(&self, settings: &Resolved) {
        let (now, window) = (Timestamp::now(), settings.get(&table::ROLLING_WINDOW));
        self.concurrency.set_window(now, window);
        self.events.set_window(now, window);
        self.latency
            .set_window(now, settings.get(&table::LATENCY_WINDOW));
        self.max_open_streams
            .store(settings.get(&table::MAX_OPEN_STREAMS), Ordering::Relaxed);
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
        self.record_time(started, now, event);
        self.record(now, event, log);
    }

    /// Records that a call has ended, but not how: a stream's outcome is known only later.
    #[inline]
    pub(crate) fn record_time(&self, started: Timestamp, now: Timestamp, event: Event) {
        match event {
            Event::ShortCircuited => self.concurrency.advance(now),
            Event::SemaphoreRejected | Event::ThreadPoolRejected => {
                self.rejected_by_priority[Priority::current() as usize]
                    .fetch_add(1, Ordering::Relaxed);
                self.concurrency.advance(now);
            }
            _ => self.concurrency.advance_after_leave(now),
        }
        if matches!(event, Event::Success | Event::Failure | Event::BadRequest) {
            self.concurrency.end_silence(now);
        }
        if event.is_timed() {
            self.latency.record_latency(now, now - started);
        }
    }

    pub(crate) fn open_stream(&self) -> Result<Place, Error> {
        let limit = self.max_open_streams.load(Ordering::Relaxed);
        self.open_streams.take(limit).ok_or_else(|| {
            let (what, knob) = ("streams are open", Knob::Setting(&table::MAX_OPEN_STREAMS));
            // A call is known to be a stream only once it has answered.
            Error::refusal(
                ErrorKind::SemaphoreRejected,
                Reason::Full { limit, what, knob },
            )
            .sent(true)
        })
    }

    /// Adds an event, such as a fallback's, to the call that ended in `error`.
    pub(crate) fn record_after(&self, error: &Error, event: Event) {
        trace_after(Some(&self.name), error, event);
        if matches!(event, Event::FallbackFailure | Event::FallbackRejection) {
            let error = error.fallback_error().unwrap_or(error);
            self.monitor.explain_fallback(&self.name, event, error);
        }
        let receipt = Receipt::of(error, self);
        if receipt.is_some() || !is_counted_outside(self.id) {
            self.record(
                Timestamp::now(),
                event,
                receipt.and_then(|it| it.log.as_ref()),
            );
        } else if !matches!(event, Event::FallbackMissing | Event::ExceptionThrown) {
            // The layer that counts the call adds those two.
            self.count(Timestamp::now(), event, 1);
        }
    }

    /// Records an answer from the cache. The log has the call that gave it at `log_index` or later.
    pub(crate) fn record_cache_hit(&self, log_index: usize) {
        if !is_counted_outside(self.id) {
            let now = Timestamp::now();
            let log = self
                .log_call(now)
                .inspect(|log| log.repeat_events_from(log_index));
            self.record(now, Event::ResponseFromCache, log.as_ref());
        }
    }

    /// The rolling counts, and the totals.
    pub(crate) fn counts(&self, now: Timestamp) -> (EventCounts, EventCounts) {
        let reading = self.events.read(now);
        (EventCounts(reading.rolling), EventCounts(reading.total))
    }

    pub(crate) fn totals(&self) -> Outcomes {
        EventCounts(self.events.totals()).outcomes()
    }

    /// How many calls were admitted and are no longer running.
    pub(crate) fn departed(&self) -> u64 {
        let totals = EventCounts(self.events.totals());
        let outcomes = totals.outcomes();
        let never_ran =
            outcomes.rejected + outcomes.short_circuited + totals[Event::ResponseFromCache];
        totals.calls() - never_ran + self.open_streams.taken() as u64
    }

    pub(crate) fn rejected_by_priority(&self) -> [u64; Priority::ALL.len()] {
        self.rejected_by_priority
            .each_ref()
            .map(|count| count.load(Ordering::Relaxed))
    }

    pub(crate) fn latencies(&self, now: Timestamp) -> Latencies {
        self.latency.latencies(now, self.id)
    }
}
