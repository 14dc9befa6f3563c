//! What a registry keeps under a collapser's key: its live settings and its figures.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use arc_swap::ArcSwap;

use super::{BatchSizes, CollapserCounts, CollapserSnapshot};
use crate::{
    error::{Error, Knob, Reason},
    judge::ErrorKind,
    metrics::{COUNT_BUCKETS, Event, Facts, Histogram, Monitor, Monitored, Outcomes, Tally},
    settings::{Resolved, table},
    support::{Nanos, Timestamp},
};

const KEYS: usize = 0;
const BATCHES: usize = 1;
const CACHE_HITS: usize = 2;
const REJECTED: usize = 3;

#[derive(Debug)]
pub(crate) struct CollapserState {
    key: Arc<str>,
    settings: ArcSwap<Settings>,
    pending: AtomicUsize,
    counts: Tally<4, COUNT_BUCKETS>,
    sizes: Histogram,
    monitor: Monitor,
}

/// One version of a collapser's settings.
#[derive(Debug)]
pub(super) struct Settings {
    pub(super) delay: Nanos,
    pub(super) max_batch_size: usize,
    pub(super) cache_enabled: bool,
    max_pending: usize,
    resolved: Resolved,
}

impl Settings {
    fn of(resolved: Resolved) -> Arc<Self> {
        Arc::new(Self {
            delay: resolved.get(&table::BATCH_DELAY).into(),
            max_batch_size: resolved.get(&table::MAX_BATCH_SIZE),
            cache_enabled: resolved.get(&table::COLLAPSER_CACHE_ENABLED),
            max_pending: resolved.get(&table::MAX_PENDING_KEYS),
            resolved,
        })
    }
}

impl CollapserState {
    pub(crate) fn new(key: Arc<str>, settings: Resolved) -> Self {
        let now = Timestamp::now();
        Self {
            key,
            pending: AtomicUsize::new(0),
            counts: Tally::new(now, settings.get(&table::COLLAPSER_WINDOW)),
            sizes: Histogram::new(now, settings.get(&table::BATCH_SIZE_WINDOW)),
            monitor: Monitor::new(),
            settings: ArcSwap::new(Settings::of(settings)),
        }
    }

    pub(crate) fn configure(&self, settings: Resolved) {
        let now = Timestamp::now();
        self.counts
            .set_window(now, settings.get(&table::COLLAPSER_WINDOW));
        self.sizes
            .set_window(now, settings.get(&table::BATCH_SIZE_WINDOW));
        self.settings.store(Settings::of(settings));
    }

    pub(super) fn key(&self) -> &str {
        &self.key
    }

    pub(super) fn settings(&self) -> impl std::ops::Deref<Target = Arc<Settings>> {
        self.settings.load()
    }

    pub(super) fn record_batch(&self, now: Timestamp, keys: u64) {
        self.before_counting(now);
        self.counts.add(now, KEYS, keys);
        self.counts.add(now, BATCHES, 1);
        self.sizes.record(now, keys);
    }

    /// It may write to the log, so the caller holds no lock.
    pub(super) fn record_refusal(&self, now: Timestamp, refusal: &Error) {
        self.before_counting(now);
        self.counts.add(now, REJECTED, 1);
        self.explain(now, Event::SemaphoreRejected, refusal);
    }

    pub(super) fn record_cache_hit(&self) {
        self.counts.add(Timestamp::now(), CACHE_HITS, 1);
    }

    /// Puts the collapser's name on `error`. To a command further out it is then a plain failure,
    /// unless it is a bad request.
    pub(super) fn own(&self, error: Error) -> Error {
        error.within(&self.key).named(&self.key)
    }

    pub(crate) fn snapshot(&self) -> CollapserSnapshot {
        let now = Timestamp::now();
        let reading = self.counts.read(now);
        let named = |counts: [u64; 4]| CollapserCounts {
            keys_batched: counts[KEYS],
            batches: counts[BATCHES],
            cache_hits: counts[CACHE_HITS],
            rejected: counts[REJECTED],
        };
        CollapserSnapshot {
            key: self.key.clone(),
            diagnosis: self.diagnose(now).0,
            rolling: named(reading.rolling),
            total: named(reading.total),
            pending_keys: self.pending.load(Relaxed),
            batch_size: BatchSizes(self.sizes.rolling(now)),
            settings: self.settings().resolved.clone(),
        }
    }
}

/// Only lookups are counted here. The command counts how batches end.
impl Monitored for CollapserState {
    fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    fn monitored_key(&self) -> &Arc<str> {
        &self.key
    }

    fn counted(&self) -> Outcomes {
        let totals = self.counts.totals();
        Outcomes {
            succeeded: totals[KEYS],
            rejected: totals[REJECTED],
            ..Outcomes::default()
        }
    }

    fn rolling_window(&self) -> Nanos {
        let settings = &self.settings().resolved;
        settings.get(&table::COLLAPSER_WINDOW).into()
    }

    fn facts(&self, now: Timestamp) -> Facts {
        Facts {
            is_in_use: self.pending.load(Relaxed) > 0 || self.counts.read(now).rolling != [0; 4],
            ..Facts::default()
        }
    }
}

/// One key's place under the limit on pending keys, returned on drop.
pub(super) struct PendingKey(Arc<CollapserState>);

impl PendingKey {
    pub(super) fn take(state: &Arc<CollapserState>) -> Result<Self, Error> {
        let limit = state.settings().max_pending;
        let one_more = |pending| (pending < limit).then(|| pending + 1);
        if state
            .pending
            .fetch_update(Relaxed, Relaxed, one_more)
            .is_ok()
        {
            return Ok(Self(state.clone()));
        }
        let reason = Reason::Full {
            limit,
            what: "keys are pending",
            knob: Knob::Setting(&table::MAX_PENDING_KEYS),
        };
        Err(state.own(Error::refusal(ErrorKind::SemaphoreRejected, reason)))
    }
}

impl Drop for PendingKey {
    fn drop(&mut self) {
        self.0.pending.fetch_sub(1, Relaxed);
    }
}
