//! A map that calls read with no lock, however busy its writers are.

use std::{
    hash::{BuildHasher, Hasher, RandomState},
    sync::Arc,
};

use arc_swap::ArcSwap;

/// A change copies one bucket, which for 10,000 names holds about 40.
const BUCKETS: usize = 256;

/// Values by name. To look for a name and then add it, hold a lock of your own around both.
pub(crate) struct ReadMostlyMap<V> {
    /// Names come from requests, so outsiders must not be able to predict the hash.
    hasher: RandomState,
    /// The items of each bucket are sorted by their hash.
    buckets: Box<[ArcSwap<Vec<Item<V>>>]>,
}

#[derive(Clone)]
struct Item<V> {
    hash: u64,
    name: Arc<str>,
    value: V,
}

impl<V> Default for ReadMostlyMap<V> {
    fn default() -> Self {
        let empty = Arc::new(Vec::new());
        Self {
            hasher: RandomState::new(),
            buckets: (0..BUCKETS).map(|_| empty.clone().into()).collect(),
        }
    }
}

impl<V: Clone> ReadMostlyMap<V> {
    #[inline]
    fn locate(&self, name: &[u8]) -> (u64, &ArcSwap<Vec<Item<V>>>) {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(name);
        let hash = hasher.finish();
        (hash, &self.buckets[hash as usize % BUCKETS])
    }

    /// Calls `read` with the value of `name`, so that the caller need not clone it.
    #[inline]
    pub(crate) fn read<R>(&self, name: &[u8], read: impl FnOnce(&V) -> Option<R>) -> Option<R> {
        let (hash, bucket) = self.locate(name);
        let items = bucket.load();
        let first = items.partition_point(|item| item.hash < hash);
        let mut alike = items[first..].iter().take_while(|item| item.hash == hash);
        read(&alike.find(|item| item.name.as_bytes() == name)?.value)
    }

    pub(crate) fn get(&self, name: &str) -> Option<V> {
        self.read(name.as_bytes(), |value| Some(value.clone()))
    }

    /// `name` must not be in the map.
    pub(crate) fn insert(&self, name: Arc<str>, value: V) {
        let (hash, bucket) = self.locate(name.as_bytes());
        let item = [Item { hash, name, value }];
        bucket.rcu(|items| {
            let (before, after) = items.split_at(items.partition_point(|item| item.hash < hash));
            [before, &item, after].concat()
        });
    }

    pub(crate) fn remove(&self, name: &str) {
        self.locate(name.as_bytes()).1.rcu(|items| {
            let others = items.iter().filter(|item| &*item.name != name);
            others.cloned().collect::<Vec<_>>()
        });
    }

    /// Returns the values in no order. They include each one that was added before this call began
    /// and has not been removed.
    pub(crate) fn values(&self) -> Vec<V> {
        let mut values = Vec::new();
        for bucket in &self.buckets {
            values.extend(bucket.load().iter().map(|item| item.value.clone()));
        }
        values
    }
}
