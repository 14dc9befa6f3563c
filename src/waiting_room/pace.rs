//! How long calls take, so that a waiter with less time left is not started.

use std::sync::Mutex;

use crate::support::{Nanos, sync::lock};

#[derive(Debug, Default)]
pub(crate) struct Pace(Mutex<Option<Averages>>);

/// Moving averages, weighted as TCP's for a round trip (RFC 6298).
#[derive(Clone, Copy, Debug)]
struct Averages {
    mean: Nanos,
    deviation: Nanos,
    /// The slowest recent call. Each quicker call lowers it a little.
    slowest: Nanos,
}

fn add_sample(averages: &mut Option<Averages>, took: Nanos) {
    let it = averages.get_or_insert(Averages {
        mean: took,
        deviation: Nanos::ZERO,
        slowest: took,
    });
    let distance = took.max(it.mean) - took.min(it.mean);
    it.mean = it.mean + (took - it.mean) / 8;
    it.deviation = it.deviation + (distance - it.deviation) / 4;
    it.slowest = took.max(it.slowest + (took - it.slowest) / 32);
}

impl Pace {
    /// A time that nearly all calls end within.
    pub(crate) fn needed(&self) -> Nanos {
        lock(&self.0).map_or(Nanos::ZERO, |it| {
            it.slowest.min(it.mean + it.deviation + it.deviation)
        })
    }

    pub(crate) fn record_success(&self, took: Nanos) {
        add_sample(&mut lock(&self.0), took);
    }

    /// Records a call that got no answer, and so needed more time than it `had`. Otherwise a hung
    /// dependency's queue would keep starting calls with too little time left to count as timeouts.
    pub(crate) fn record_unanswered(&self, had: Nanos) {
        let mut averages = lock(&self.0);
        if averages.is_none_or(|it| had > it.mean) {
            add_sample(&mut averages, had);
        }
    }
}
