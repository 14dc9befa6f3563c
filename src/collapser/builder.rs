use std::{hash::Hash, sync::Arc, time::Duration};

use tower::BoxError;

use super::{
    BatchResults, Collapser, Collapsers,
    batcher::{Batcher, ShardFn},
    handle::CollapserInner,
};
use crate::{
    command::Command,
    request_cache::Cache,
    settings::{Assignments, InvalidSetting, table},
    support::{Id, opaque_debug},
};

/// Sets up a [`Collapser`] of keys `K`, with shards `S`. It comes from
/// [`Registry::collapser`](crate::Registry::collapser).
///
/// A setting made here outranks the configuration's `default` key, and is outranked by the
/// collapser's own key.
#[must_use]
pub struct CollapserBuilder<K, S = ()> {
    collapsers: Arc<Collapsers>,
    key: Arc<str>,
    assignments: Assignments,
    global: bool,
    cached: bool,
    shard_of: ShardFn<K, S>,
}

opaque_debug!(CollapserBuilder<K, S>);

impl<K> CollapserBuilder<K> {
    pub(crate) fn new(collapsers: Arc<Collapsers>, key: Arc<str>) -> Self {
        Self {
            collapsers,
            key,
            assignments: Assignments::default(),
            global: false,
            cached: false,
            shard_of: Box::new(|_| ()),
        }
    }
}

impl<K, S> CollapserBuilder<K, S> {
    table::batching_setters!();

    /// Batches the lookups of all requests together. By default each [`RequestScope`] has batches
    /// of its own, and so do the lookups outside any scope.
    ///
    /// [`RequestScope`]: crate::RequestScope
    pub fn global(mut self) -> Self {
        self.global = true;
        self
    }

    /// Makes each [`RequestScope`](crate::RequestScope) remember the values that it has looked up,
    /// until [`Collapser::invalidate`]. Errors are not kept.
    pub fn cached(mut self) -> Self {
        self.cached = true;
        self
    }

    /// Puts keys in one batch only if `shard_of` gives equal values for them. Each shard's batch
    /// fills, runs and fails by itself.
    pub fn shard_by<T>(
        self,
        shard_of: impl Fn(&K) -> T + Send + Sync + 'static,
    ) -> CollapserBuilder<K, T> {
        CollapserBuilder {
            collapsers: self.collapsers,
            key: self.key,
            assignments: self.assignments,
            global: self.global,
            cached: self.cached,
            shard_of: Box::new(shard_of),
        }
    }

    /// Makes the collapser. Each batch is one call of `load` through `command`, with distinct keys
    /// in order of arrival.
    ///
    /// Build it once and clone it: two that are built with one key share their settings and
    /// metrics, but not their batches.
    ///
    /// # Errors
    ///
    /// If a setting is out of its range, or the registry holds 10,000 collapsers already.
    pub fn build<V, F, Fut>(
        self,
        command: &Command,
        load: F,
    ) -> Result<Collapser<K, V>, InvalidSetting>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
        V: Clone + Send + 'static,
        S: Hash + Eq + Clone + Send + Sync + 'static,
        F: Fn(Vec<K>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<BatchResults<K, V>, BoxError>> + Send + 'static,
    {
        let state = self.collapsers.state(self.key, &self.assignments)?;
        let batcher = Arc::new(Batcher {
            id: Id::unique(),
            state: state.clone(),
            command: command.clone(),
            shard_of: self.shard_of,
            load: Arc::new(load),
            unscoped: Arc::default(),
        });
        Ok(Collapser(Arc::new(CollapserInner {
            state,
            batcher,
            global: self.global,
            cache: self.cached.then(Cache::new),
        })))
    }
}
