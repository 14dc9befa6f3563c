//! Running totals that many threads add to.

use std::{
    array,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use thread_local::ThreadLocal;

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

/// For the few totals that every call adds to. Each thread writes a row of its own, so adding needs
/// no atomic addition, and takes no cache line from another thread.
///
/// A thread that ends leaves its row to the next one that starts.
#[derive(Debug)]
pub(super) struct PerThread<const N: usize>(ThreadLocal<Box<[AtomicU64; N]>>);

impl<const N: usize> PerThread<N> {
    #[cold]
    fn add_row(&self) -> &[AtomicU64; N] {
        self.0.get_or(|| Box::new(Counters::zeroed()))
    }
}

impl<const N: usize> Counters<N> for PerThread<N> {
    fn zeroed() -> Self {
        Self(ThreadLocal::new())
    }

    #[inline]
    fn add(&self, counter: usize, amount: u64) {
        let row = self.0.get().map_or_else(|| self.add_row(), Box::as_ref);
        row[counter].store(row[counter].load(Relaxed).wrapping_add(amount), Relaxed);
    }

    fn totals(&self) -> [u64; N] {
        self.0.iter().fold([0; N], |sum, row| {
            array::from_fn(|counter| sum[counter].wrapping_add(row[counter].load(Relaxed)))
        })
    }
}
