//! Where a command's layers write what happens.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering},
};

use super::{
    COUNT_BUCKETS, Event, EventCounts, Latencies, LogEntry, Monitor, Outcomes, Peak, Receipt,
    Tally, counters::PerThread, event::EVENTS, histogram::Histogram, marker::is_counted_outside,
    trace_after,
};
use crate::{
    context::Priority,
    error::{Error, Knob, Reason},
    judge::ErrorKind,
    settings::{Resolved, table},
    support::{Id, Nanos, Places, Timestamp},
};

const SILENCE_RESOLUTION: Nanos = Nanos::from_millis(1);

#[derive(Debug)]
pub(crate) struct Recorder {
    pub(crate) id: Id,
    pub(crate) name: Arc<str>,
    pub(crate) peak: Peak,
    silent_since: AtomicI64,
    pub(crate) monitor: Monitor,
    events: Tally<EVENTS, COUNT_BUCKETS, PerThread<EVENTS>>,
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
            peak: Peak::new(now, window),
            silent_since: AtomicI64::new(now.0),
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

    pub(crate) fn configure(&self, settings: &Resolved, running: usize) {
        let (now, window) = (Timestamp::now(), settings.get(&table::ROLLING_WINDOW));
        self.peak.set_window(now, window, running);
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

    #[inline(always)]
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

    /// Records that a call has ended, but does not count it: a stream's outcome is known only later.
    #[inline(always)]
    pub(crate) fn record_time(&self, started: Timestamp, now: Timestamp, event: Event) {
        if matches!(event, Event::SemaphoreRejected | Event::ThreadPoolRejected) {
            let rejected = &self.rejected_by_priority[Priority::current() as usize];
            rejected.fetch_add(1, Ordering::Relaxed);
        }
        if matches!(event, Event::Success | Event::Failure | Event::BadRequest) {
            self.end_silence(now);
        }
        if event.is_timed() {
            self.latency.record_latency(now, now - started);
        }
    }

    #[inline]
    pub(crate) fn check_open_streams(&self) -> Result<(), Error> {
        let limit = self.max_open_streams.load(Ordering::Relaxed);
        if self.open_streams.taken() < limit {
            return Ok(());
        }
        let (what, knob) = ("streams are open", Knob::Setting(&table::MAX_OPEN_STREAMS));
        let reason = Reason::Full { limit, what, knob };
        Err(Error::refusal(ErrorKind::SemaphoreRejected, reason))
    }

    /// Notes that a call was answered, or began when none was running.
    #[inline]
    pub(crate) fn end_silence(&self, now: Timestamp) {
        // A write that can be saved is one less for threads to contend for.
        if now - self.silent_since() >= SILENCE_RESOLUTION {
            self.silent_since.store(now.0, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(crate) fn silent_since(&self) -> Timestamp {
        Timestamp(self.silent_since.load(Ordering::Relaxed))
    }

    /// Adds an event, such as a fallback's, to the call that ended in `error`.
    pub(crate) fn record_after(&self, error: &Error, event: Event, now: Timestamp) {
        trace_after(Some(&self.name), error, event);
        if matches!(event, Event::FallbackFailure | Event::FallbackRejection) {
            let error = error.fallback_error().unwrap_or(error);
            self.monitor.explain_fallback(&self.name, event, error);
        }
        if error.is_counted_by(self.id) || !is_counted_outside(self.id) {
            let log = Receipt::of(error, self).and_then(|it| it.log.as_ref());
            self.record(now, event, log);
        } else if !matches!(event, Event::FallbackMissing | Event::ExceptionThrown) {
            // The layer that counts the call adds those two.
            self.count(now, event, 1);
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
