//! One cache's entries in one scope.

use std::{
    any::Any,
    collections::{BTreeMap, HashMap},
    hash::Hash,
    sync::{Arc, Mutex},
};

use futures_util::FutureExt;

use super::flight::{Flight, FlightOutcome, WeakFlight};
use crate::{
    context::RequestScope,
    error::Error,
    support::{Id, sync::lock},
};

/// Past this, calls with new keys run uncached.
const MAX_ENTRIES: usize = 10_000;

/// The entries are kept apart for each command that the cache is bound to.
pub(super) struct Entries<K>(Mutex<BTreeMap<Option<Id>, ByKey<K>>>);

type ByKey<K> = HashMap<Arc<K>, CacheEntry>;

struct CacheEntry {
    /// Tells this entry from a later one under the same key.
    id: Id,
    /// Where the request log has the call that filled it.
    log_index: usize,
    /// A [`Content`]. One layer can wrap services with different response types.
    content: Box<dyn Any + Send>,
}

enum Content<T> {
    /// Weak, so that the execution is dropped when its last caller leaves.
    Running(WeakFlight<T>),
    Done(FlightOutcome<T>),
}

/// What a caller is to do.
pub(super) enum Role<T> {
    /// The caller is the first with this key, and waits for its own call, which is now shared.
    Lead(Flight<T>),
    /// The caller waits for another caller's call. The number is that entry's `log_index`.
    Follow(Flight<T>, usize),
    /// The caller copies a finished call's result. The number is that entry's `log_index`.
    Copy(FlightOutcome<T>, usize),
    RunUncached,
}

impl<K> Default for Entries<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq + Send + Sync + 'static> Entries<K> {
    /// Finds `key`, or reserves it for the call that `lead` makes. That call has not begun yet, so
    /// two racing callers cannot both execute. It must run in the scope that `lead` is given, and
    /// returns `None` if it has no result to share.
    pub(super) fn join<T, F>(
        self: &Arc<Self>,
        scope: &RequestScope,
        command: Option<Id>,
        key: K,
        log_index: usize,
        lead: impl FnOnce(RequestScope) -> F,
    ) -> Role<T>
    where
        T: Clone + Send + 'static,
        F: Future<Output = Option<Result<T, Error>>> + Send + 'static,
    {
        let key = Arc::new(key);
        let mut by_command = lock(&self.0);
        let entries = by_command.entry(command).or_default();
        let entry = entries.get(&key);
        // The shared call is asking for its own key, and would wait for itself.
        if entry.is_some_and(|entry| scope.is_within(entry.id)) {
            return Role::RunUncached;
        }
        match entry.map(|entry| (entry.content.downcast_ref(), entry.log_index)) {
            Some((Some(Content::Done(outcome)), index)) => {
                return Role::Copy(outcome.clone(), index);
            }
            Some((Some(Content::Running(flight)), index)) => {
                if let Some(flight) = flight.upgrade() {
                    return Role::Follow(flight, index);
                }
            }
            Some((None, _)) => return Role::RunUncached,
            None if entries.len() >= MAX_ENTRIES => return Role::RunUncached,
            None => {}
        }

        let id = Id::unique();
        let outcome = FlightOutcome::of(lead(scope.within(id)));
        let reservation = Reservation {
            entries: self.clone(),
            command,
            key: key.clone(),
            id,
            kept: None,
        };
        let flight = async move {
            // Move the whole reservation into the flight, and not only the field that is set.
            let mut reservation = reservation;
            let outcome = outcome.await;
            if outcome.is_worth_keeping() {
                reservation.kept = Some(Box::new(Content::Done(outcome.clone())));
            }
            outcome
        };
        let flight = flight.boxed().shared();
        let running = Content::Running(flight.downgrade().expect("not polled yet"));
        let entry = CacheEntry {
            id,
            log_index,
            content: Box::new(running),
        };
        entries.insert(key, entry);
        Role::Lead(flight)
    }

    /// A call in flight for `key` still answers those who wait, but is not kept.
    pub(super) fn remove(&self, key: &K) {
        let _dropped_after_the_lock: Vec<_> = lock(&self.0)
            .values_mut()
            .filter_map(|entries| entries.remove(key))
            .collect();
    }

    #[cfg(feature = "http")]
    pub(super) fn remove_where(&self, matches: impl Fn(&K) -> bool) {
        let _dropped_after_the_lock: Vec<_> = lock(&self.0)
            .values_mut()
            .flat_map(|entries| entries.extract_if(|key, _| matches(key)))
            .collect();
    }
}

/// A flight's hold on its entry. When the flight ends or is dropped, it fills the entry or removes
/// it, unless the entry was invalidated meanwhile.
struct Reservation<K: Hash + Eq + Send + Sync + 'static> {
    entries: Arc<Entries<K>>,
    command: Option<Id>,
    key: Arc<K>,
    id: Id,
    kept: Option<Box<dyn Any + Send>>,
}

impl<K: Hash + Eq + Send + Sync + 'static> Drop for Reservation<K> {
    fn drop(&mut self) {
        let mut by_command = lock(&self.entries.0);
        let entries = by_command.entry(self.command).or_default();
        if let Some(entry) = entries.get_mut(&self.key).filter(|it| it.id == self.id) {
            match self.kept.take() {
                Some(content) => entry.content = content,
                None => drop(entries.remove(&self.key)),
            }
        }
    }
}
