//! Running totals that many threads add to.

use std::{
    array,
    sync::{
        OnceLock,
        atomic::{
            AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

/// `N` totals. Adding takes no lock.
pub(crate) trait Counters<const N: usize> {
    fn zeroed() -> Self;
    fn add(&self, counter: usize, amount: u64);
    fn totals(&self) -> [u64; N];
}

impl<const N: usize> Counters<N> for [AtomicU64; N] {
    fn zeroed() -> Self {
        [const { AtomicU64::new(0) }; N]
    }

    #[inline]
    fn add(&self, counter: usize, amount: u64) {
        self[counter].fetch_add(amount, Relaxed);
    }

    fn totals(&self) -> [u64; N] {
        array::from_fn(|counter| self[counter].load(Relaxed))
    }
}

/// How many threads can have a row of their own at once.
const ROWS: usize = u64::BITS as usize;

/// For the few totals that every call adds to. Each thread writes a row of its own, so adding needs
/// no atomic addition, and takes no cache line from another thread.
#[derive(Debug)]
pub(super) struct PerThread<const N: usize> {
    rows: [OnceLock<Box<[AtomicU64; N]>>; ROWS],
    /// For a thread that has found every row taken, or is ending and has given its row back.
    shared: [AtomicU64; N],
}

impl<const N: usize> Counters<N> for PerThread<N> {
    fn zeroed() -> Self {
        Self {
            rows: [const { OnceLock::new() }; ROWS],
            shared: Counters::zeroed(),
        }
    }

    #[inline]
    fn add(&self, counter: usize, amount: u64) {
        let Ok(Some(row)) = OWN_ROW.try_with(|row| self.rows.get(row.0)) else {
            return self.shared.add(counter, amount);
        };
        let total = &row.get_or_init(|| Box::new(Counters::zeroed()))[counter];
        total.store(total.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    fn totals(&self) -> [u64; N] {
        let rows = self.rows.iter().filter_map(OnceLock::get);
        rows.fold(self.shared.totals(), |sum, row| {
            array::from_fn(|counter| sum[counter].wrapping_add(row[counter].load(Relaxed)))
        })
    }
}

/// A bit for each row that a living thread has.
static TAKEN_ROWS: AtomicU64 = AtomicU64::new(0);

// The `thread_local` crate would do this, but it panics for a call that is dropped as its thread ends.
thread_local!(static OWN_ROW: OwnRow = OwnRow::take());

/// The index of a thread's row in every [`PerThread`], or [`ROWS`] if it has none.
struct OwnRow(usize);

impl OwnRow {
    fn take() -> Self {
        let with_lowest_free = |taken: u64| Some(taken | taken.checked_add(1)?);
        let (Ok(taken) | Err(taken)) = TAKEN_ROWS.fetch_update(Acquire, Relaxed, with_lowest_free);
        Self(taken.trailing_ones() as usize)
    }
}

impl Drop for OwnRow {
    fn drop(&mut self) {
        if self.0 < ROWS {
            TAKEN_ROWS.fetch_and(!(1 << self.0), Release);
        }
    }
}
