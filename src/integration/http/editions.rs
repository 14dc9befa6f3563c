//! Lets a write outdate all reads of its resource, stored or still running, whatever their keys
//! (RFC 9111, section 4.4).

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use super::cache_key::Resource;
use crate::support::sync::lock;

/// One version of a resource. Reads hold a clone, and the next write marks it as outdated.
#[derive(Clone, Default)]
pub(super) struct Edition(Arc<AtomicBool>);

impl Edition {
    pub(super) fn is_outdated(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(super) struct Editions {
    /// By hash, so that a long path takes no room. A collision only outdates too much.
    current: Mutex<HashMap<u64, Edition>>,
    hasher: RandomState,
}

impl Editions {
    pub(super) fn current(&self, resource: &Resource) -> Edition {
        let hash = self.hasher.hash_one(resource);
        let mut current = lock(&self.current);
        if current.len() == current.capacity() {
            // Forgets those that no read holds, and leaves room enough for this to be rare.
            current.retain(|_, edition| Arc::strong_count(&edition.0) > 1);
            let held = current.len();
            current.reserve(held);
        }
        current.entry(hash).or_default().clone()
    }

    pub(super) fn outdate(&self, resource: &Resource) {
        let hash = self.hasher.hash_one(resource);
        if let Some(edition) = lock(&self.current).remove(&hash) {
            edition.0.store(true, Ordering::Relaxed);
        }
    }
}
