//! A histogram with 16 bins to each doubling, so that a bin's middle is within 3.2% of its values.

use std::{fmt, time::Duration};

use super::{
    Tally,
    counters::{Counters, PerThread},
};
use crate::support::{Id, Nanos, Timestamp};

const BINS_PER_DOUBLING: u64 = 16;
/// Larger values count as this one.
const MAX_VALUE: u64 = (1 << 37) - 1;
const BINS: usize = bin_of(MAX_VALUE) + 1;
const WINDOW_BUCKETS: usize = 6;
/// The unit of a latency: bins then run from under a microsecond to 73 minutes.
const LATENCY_UNIT_NANOS: u64 = 32;

#[inline]
const fn bin_of(value: u64) -> usize {
    let shift = (value | BINS_PER_DOUBLING).ilog2() - BINS_PER_DOUBLING.ilog2();
    (shift as u64 * BINS_PER_DOUBLING + (value >> shift)) as usize
}

fn middle_of(bin: usize) -> u64 {
    let shift = (bin as u64 / BINS_PER_DOUBLING).saturating_sub(1);
    let lowest = (bin as u64 - shift * BINS_PER_DOUBLING) << shift;
    lowest + (1 << shift) / 2
}

#[derive(Debug)]
pub(crate) struct Histogram {
    bins: Box<Tally<BINS, WINDOW_BUCKETS>>,
    sum: PerThread<1>,
}

impl Histogram {
    pub(crate) fn new(now: Timestamp, window: Duration) -> Self {
        Self {
            bins: Box::new(Tally::new(now, window)),
            sum: PerThread::zeroed(),
        }
    }

    #[inline]
    pub(crate) fn record(&self, now: Timestamp, value: u64) {
        self.bins.add(now, bin_of(value.min(MAX_VALUE)), 1);
        self.sum.add(0, value);
    }

    #[inline]
    pub(crate) fn record_latency(&self, now: Timestamp, latency: Nanos) {
        self.record(now, latency.0.max(0) as u64 / LATENCY_UNIT_NANOS);
    }

    pub(crate) fn set_window(&self, now: Timestamp, length: Duration) {
        self.bins.set_window(now, length);
    }

    pub(crate) fn rolling(&self, now: Timestamp) -> Distribution {
        Distribution::of(self.bins.read(now).rolling)
    }

    /// Reads what [`record_latency`](Self::record_latency) wrote for `command`.
    pub(super) fn latencies(&self, now: Timestamp, command: Id) -> Latencies {
        let reading = self.bins.read(now);
        Latencies {
            rolling: Distribution::of(reading.rolling),
            total: Distribution::of(reading.total),
            total_sum: self.sum.totals()[0],
            command: Some(command),
        }
    }
}

/// The bins that hold anything, in order: each one's middle and count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Distribution(Vec<(u64, u64)>);

impl Distribution {
    fn of(bins: [u64; BINS]) -> Self {
        let filled = bins.into_iter().enumerate().filter(|&(_, count)| count > 0);
        Self(filled.map(|(bin, count)| (middle_of(bin), count)).collect())
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.iter().map(|&(_, count)| count).sum()
    }

    pub(crate) fn mean(&self) -> u64 {
        let sum: u128 = self
            .0
            .iter()
            .map(|&(value, count)| u128::from(value) * u128::from(count))
            .sum();
        sum.checked_div(self.count().into()).unwrap_or(0) as u64
    }

    pub(crate) fn percentile(&self, percent: f64) -> u64 {
        let rank = (self.count() as f64 * percent.min(100.0) / 100.0).ceil() as u64;
        let mut seen = 0;
        let reached = self.0.iter().find(|&&(_, count)| {
            seen += count;
            seen >= rank
        });
        reached.map_or(0, |&(value, _)| value)
    }
}

/// How long a command's recent calls took, queueing included and fallbacks not.
///
/// Figures are within 5% from a microsecond to an hour, and zero when there were no calls.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Latencies {
    rolling: Distribution,
    total: Distribution,
    total_sum: u64,
    command: Option<Id>,
}

impl Latencies {
    /// How many calls were timed.
    pub fn count(&self) -> u64 {
        self.rolling.count()
    }

    /// Their mean time.
    pub fn mean(&self) -> Duration {
        Duration::from_nanos(self.rolling.mean() * LATENCY_UNIT_NANOS)
    }

    /// The time within which `percent` of them ended, such as `99.5`.
    pub fn percentile(&self, percent: f64) -> Duration {
        Duration::from_nanos(self.rolling.percentile(percent) * LATENCY_UNIT_NANOS)
    }
}

/// Every call since the command was made.
#[cfg(feature = "metrics")]
impl Latencies {
    /// How many took at most `seconds`.
    pub(crate) fn total_within(&self, seconds: f64) -> u64 {
        let bins = self.total.0.iter();
        let within = bins.take_while(|&&(middle, _)| seconds_of(middle) <= seconds);
        within.map(|&(_, count)| count).sum()
    }

    pub(crate) fn total_seconds(&self) -> f64 {
        seconds_of(self.total_sum)
    }

    /// Tells these totals from those of an earlier command with the same key.
    pub(crate) fn command(&self) -> Option<Id> {
        self.command
    }
}

#[cfg(feature = "metrics")]
fn seconds_of(latency: u64) -> f64 {
    latency as f64 * LATENCY_UNIT_NANOS as f64 / 1e9
}

impl fmt::Debug for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latencies")
            .field("count", &self.count())
            .field("median", &self.percentile(50.0))
            .field("p99", &self.percentile(99.0))
            .finish_non_exhaustive()
    }
}
