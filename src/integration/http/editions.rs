//! Lets a write outdate all reads of its resource, stored or still running, whatever their keys
//! (RFC 9111, section 4.4).

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, Mutex,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use super::cache_key::Resource;
use crate::support::sync::lock;

/// One version of a resource. Reads hold a clone, and the next write marks it as outdated.
#[derive(Clone, Default)]
pub(super) struct Edition(Arc<EditionState>);

#[derive(Default)]
struct EditionState {
    is_outdated: AtomicBool,
    running_writes: AtomicUsize,
}

impl Edition {
    /// Whether a write has changed the resource, or may be changing it.
    pub(super) fn is_outdated(&self) -> bool {
        self.0.running_writes.load(Acquire) > 0 || self.0.is_outdated.load(Relaxed)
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
            // Forgets those that no call holds, and leaves room enough for this to be rare.
            current.retain(|_, edition| Arc::strong_count(&edition.0) > 1);
            let held = current.len();
            current.reserve(held);
        }
        current.entry(hash).or_default().clone()
    }

    fn outdate(&self, resource: &Resource) {
        let hash = self.hasher.hash_one(resource);
        if let Some(edition) = lock(&self.current).remove(&hash) {
            edition.0.is_outdated.store(true, Relaxed);
        }
    }
}

/// A write that is running. It outdates its resource from its start until it is dropped, however it
/// ends, since one that failed or lost its caller may still have happened.
pub(super) struct RunningWrite {
    editions: Arc<Editions>,
    resource: Resource,
    began_in: Edition,
    is_unsent: AtomicBool,
}

impl RunningWrite {
    pub(super) fn begin(editions: Arc<Editions>, resource: Resource) -> Self {
        let began_in = editions.current(&resource);
        began_in.0.running_writes.fetch_add(1, Relaxed);
        Self {
            editions,
            resource,
            began_in,
            is_unsent: AtomicBool::new(false),
        }
    }

    /// Leaves the stored responses in use. An open circuit refuses writes just when reads need them.
    pub(super) fn mark_unsent(&self) {
        self.is_unsent.store(true, Relaxed);
    }
}

impl Drop for RunningWrite {
    fn drop(&mut self) {
        if !*self.is_unsent.get_mut() {
            self.editions.outdate(&self.resource);
        }
        self.began_in.0.running_writes.fetch_sub(1, Release);
    }
}
