//! Moves a semaphore's limit as its calls end.

mod gradient;
mod round;

use std::ops::RangeInclusive;

use gradient::Gradient;
use round::Call;
pub(super) use round::Ending;

use crate::support::{
    Timestamp,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
        lock,
    },
};

/// How many permits a semaphore has: a fixed number, or what the rule has found.
#[derive(Debug)]
pub(super) struct Limit {
    /// Written only under the lock of `rule`, so that a call cannot undo a change of settings.
    current: AtomicUsize,
    /// The most that the rule may allow, or zero while there is no rule.
    maximum: AtomicUsize,
    rule: Mutex<Option<Box<Gradient>>>,
}

impl Limit {
    pub(super) fn fixed(limit: usize) -> Self {
        Self {
            current: AtomicUsize::new(limit),
            maximum: AtomicUsize::new(0),
            rule: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn get(&self) -> usize {
        self.current.load(Relaxed)
    }

    /// `None` while the limit is fixed.
    #[inline]
    pub(super) fn maximum(&self) -> Option<usize> {
        Some(self.maximum.load(Relaxed)).filter(|&maximum| maximum > 0)
    }

    pub(super) fn fix(&self, limit: usize) {
        let mut rule = lock(&self.rule);
        *rule = None;
        self.maximum.store(0, Relaxed);
        self.current.store(limit, Relaxed);
    }

    /// Begins at `start`, unless the limit adapts already.
    pub(super) fn adapt(&self, start: usize, bounds: RangeInclusive<usize>) {
        let mut rule = lock(&self.rule);
        self.maximum.store(*bounds.end(), Relaxed);
        let rule = rule.get_or_insert_with(|| Box::new(Gradient::new(start, bounds.clone())));
        rule.set_bounds(bounds);
        self.current.store(rule.limit(), Relaxed);
    }

    /// Learns from a call that is ending as one of `running`.
    pub(super) fn record(&self, started: Timestamp, ending: Ending, running: usize) {
        let call = Call {
            started,
            ended: Timestamp::now(),
            ending,
            running,
        };
        if let Some(rule) = &mut *lock(&self.rule) {
            rule.record(call);
            if rule.limit() != self.get() {
                self.current.store(rule.limit(), Relaxed);
            }
        }
    }
}
