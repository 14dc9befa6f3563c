//! What a registry's commands have in common: the ranking in force, and the pools.

use std::sync::{Arc, Mutex, MutexGuard};

use arc_swap::ArcSwap;
use papaya::HashMap;

use super::Ranking;
use crate::{
    circuit_breaker::Changes,
    settings::Assignments,
    support::{Place, Places, opaque_debug, sync::lock},
    thread_pool::ThreadPool,
};

/// Commands hold this and not their registry, so there is no cycle.
#[derive(Default)]
pub(crate) struct Catalog {
    changing: Mutex<()>,
    ranking: ArcSwap<Ranking>,
    /// Made when a command first needs them.
    pools: HashMap<Arc<str>, ThreadPool>,
    making_a_pool: Mutex<()>,
    pub(crate) changes: Arc<Changes>,
    /// Each command that only observes holds a place. So does the ranking, if it would make any
    /// command do so.
    pub(crate) observers: Places,
    rankings_place: Mutex<Option<Place>>,
}

opaque_debug!(Catalog);

impl Catalog {
    /// Held from checking a change of settings to applying it, which puts all changes in one order.
    ///
    /// A reload holds it for long, so nothing that a call does may take it.
    pub(crate) fn begin_change(&self) -> MutexGuard<'_, ()> {
        lock(&self.changing)
    }

    pub(crate) fn ranking(&self) -> Arc<Ranking> {
        self.ranking.load_full()
    }

    /// Puts `ranking` in force for the pools, and for every command that is made or refreshed later.
    pub(crate) fn publish(&self, ranking: &Arc<Ranking>) {
        {
            // A pool that is being made from the old ranking must be in the map before it is read.
            let _making = lock(&self.making_a_pool);
            self.ranking.store(ranking.clone());
        }
        let place = ranking
            .has_observers()
            .then(|| self.observers.take(usize::MAX));
        *lock(&self.rankings_place) = place.flatten();
        for pool in self.pools() {
            pool.configure(ranking.pool(pool.name()));
        }
    }

    pub(crate) fn pools(&self) -> Vec<ThreadPool> {
        self.pools.pin().values().cloned().collect()
    }

    pub(super) fn pool(&self, key: &Arc<str>) -> ThreadPool {
        let pools = self.pools.pin();
        let make = || {
            let _making = lock(&self.making_a_pool);
            pools.get_or_insert_with(key.clone(), || {
                let settings = self.ranking().pool(key);
                ThreadPool::new(key.clone(), Assignments::default(), settings)
            })
        };
        pools.get(key).unwrap_or_else(make).clone()
    }
}
