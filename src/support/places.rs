//! A count of things that are under way, each of which holds a guard.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

#[derive(Debug, Default)]
pub(crate) struct Places(Arc<AtomicUsize>);

/// Returned on drop.
#[derive(Debug)]
pub(crate) struct Place(Arc<AtomicUsize>);

impl Places {
    /// A place, unless `limit` are taken.
    pub(crate) fn take(&self, limit: usize) -> Option<Place> {
        let one_more = |taken| (taken < limit).then(|| taken + 1);
        self.0.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Place(self.0.clone()))
    }

    pub(crate) fn taken(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
