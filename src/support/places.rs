//! Counts the things that are under way, up to a limit. Each holds a [`Place`] until it ends.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

#[derive(Debug, Default)]
pub(crate) struct Places(Arc<AtomicUsize>);

/// One unit of the count, which is given back when this is dropped.
#[derive(Debug)]
pub(crate) struct Place(Arc<AtomicUsize>);

impl Places {
    /// Takes a place, or returns `None` if `limit` places are taken already.
    pub(crate) fn take(&self, limit: usize) -> Option<Place> {
        let one_more = |taken| (taken < limit).then(|| taken + 1);
        self.0.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Place(self.0.clone()))
    }

    #[inline]
    pub(crate) fn taken(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
