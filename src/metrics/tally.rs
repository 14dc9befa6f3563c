//! Counters that are read both in total and over a rolling window.

use std::{array, sync::atomic::AtomicU64, time::Duration};

use super::{counters::Counters, window::SharedWindow};
use crate::support::Timestamp;

/// `N` counters under a window of `BUCKETS`. Adding takes no lock.
#[derive(Debug)]
pub(crate) struct Tally<const N: usize, const BUCKETS: usize, C = [AtomicU64; N]> {
    counters: C,
    /// Only the low 32 bits of each total are kept: enough for four billion events in a window.
    window: SharedWindow<[u32; N], BUCKETS>,
}

/// A [`Tally`] at one moment.
pub(crate) struct TallyReading<const N: usize> {
    pub(crate) rolling: [u64; N],
    pub(crate) total: [u64; N],
}

impl<const N: usize, const BUCKETS: usize, C: Counters<N>> Tally<N, BUCKETS, C> {
    pub(crate) fn new(now: Timestamp, window: Duration) -> Self {
        Self {
            counters: C::zeroed(),
            window: SharedWindow::new(now, window.into(), [0; N]),
        }
    }

    pub(crate) fn totals(&self) -> [u64; N] {
        self.counters.totals()
    }

    fn mark(&self) -> [u32; N] {
        self.totals().map(|total| total as u32)
    }

    #[inline]
    pub(crate) fn add(&self, now: Timestamp, counter: usize, amount: u64) {
        self.window.advance(now, || self.mark());
        self.counters.add(counter, amount);
    }

    pub(crate) fn set_window(&self, now: Timestamp, length: Duration) {
        self.window.advance_then(
            now,
            || self.mark(),
            |window| window.set_length(now, length.into()),
        );
    }

    pub(crate) fn read(&self, now: Timestamp) -> TallyReading<N> {
        self.window.advance_then(
            now,
            || self.mark(),
            |window| {
                let (total, before) = (self.totals(), window.oldest());
                let rolling = array::from_fn(|index| {
                    (total[index] as u32).wrapping_sub(before[index]).into()
                });
                TallyReading { rolling, total }
            },
        )
    }
}
