//! The keys of one batch, and the callers who wait for each.

use std::{
    collections::{BTreeMap, HashMap, HashSet, hash_map::Entry},
    hash::Hash,
    mem,
    sync::Arc,
};

use tokio::sync::oneshot;
use tracing::Span;

use super::{BatchResults, CollapserState, MissingResult, state::PendingKey};
use crate::{
    context::{Priority, Sharing},
    error::Error,
    support::copy::try_copy,
};

/// `None` tells a caller to look its key up again: the value could not be copied, and went to
/// another.
pub(super) type BatchAnswer<V> = Option<Result<V, Error>>;

/// A caller's place in the order of arrival.
pub(super) type Seniority = u64;

pub(super) struct Batch<K, V> {
    lookups: HashMap<K, Lookup<V>>,
    next_turn: Seniority,
}

struct Lookup<V> {
    // Fields drop in order, so the place is free before any caller is woken.
    place: PendingKey,
    arrived: Seniority,
    callers: BTreeMap<Seniority, Asker<V>>,
}

struct Asker<V> {
    answer: oneshot::Sender<BatchAnswer<V>>,
    priority: Priority,
    sharing: Sharing,
    /// Kept only until the batch leaves.
    span: Span,
}

impl<K: Hash + Eq + Clone, V> Batch<K, V> {
    pub(super) fn new() -> Self {
        Self {
            lookups: HashMap::new(),
            next_turn: 0,
        }
    }

    /// How many distinct keys it holds.
    pub(super) fn len(&self) -> usize {
        self.lookups.len()
    }

    /// Adds a caller, unless its key is new and too many are pending.
    pub(super) fn join(
        &mut self,
        key: K,
        state: &Arc<CollapserState>,
    ) -> Result<(Seniority, oneshot::Receiver<BatchAnswer<V>>), Error> {
        let turn = self.next_turn;
        let lookup = match self.lookups.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Lookup {
                place: PendingKey::take(state)?,
                arrived: turn,
                callers: BTreeMap::new(),
            }),
        };
        let (answer, receiver) = oneshot::channel();
        let caller = Asker {
            answer,
            priority: Priority::current(),
            sharing: Sharing::current(),
            span: Span::current(),
        };
        lookup.callers.insert(turn, caller);
        self.next_turn += 1;
        Ok((turn, receiver))
    }

    /// Takes a caller out, and its key with the last.
    pub(super) fn leave(&mut self, key: &K, turn: Seniority) {
        if let Some(lookup) = self.lookups.get_mut(key) {
            lookup.callers.remove(&turn);
            if lookup.callers.is_empty() {
                self.lookups.remove(key);
            }
        }
    }

    /// Links `span` to each caller's span once, and lets go of those.
    pub(super) fn link(&mut self, span: &Span) {
        let mut linked = HashSet::new();
        for caller in self
            .lookups
            .values_mut()
            .flat_map(|it| it.callers.values_mut())
        {
            let callers_span = mem::replace(&mut caller.span, Span::none());
            if callers_span.id().is_some_and(|id| linked.insert(id)) {
                span.follows_from(&callers_span);
            }
        }
    }

    /// The highest priority among its callers.
    pub(super) fn priority(&self) -> Priority {
        let callers = self.lookups.values().flat_map(|it| it.callers.values());
        callers.map(|it| it.priority).max().unwrap_or_default()
    }

    /// The least patience among its callers, and their tenant if they all have the same.
    pub(super) fn sharing(&self) -> Sharing {
        let callers = self.lookups.values().flat_map(|it| it.callers.values());
        let common = callers.map(|it| it.sharing).reduce(|one, other| Sharing {
            tenant: if one.tenant == other.tenant {
                one.tenant
            } else {
                0
            },
            patience: one.patience.min(other.patience),
        });
        common.unwrap_or(Sharing::NONE)
    }

    /// In order of arrival.
    pub(super) fn keys(&self) -> Vec<K> {
        let mut lookups: Vec<_> = self.lookups.iter().collect();
        lookups.sort_unstable_by_key(|(_, lookup)| lookup.arrived);
        lookups.into_iter().map(|(key, _)| key.clone()).collect()
    }

    /// Gives every caller its key's result, or the error of the whole batch.
    pub(super) fn answer(
        self,
        mut outcome: Result<BatchResults<K, V>, Error>,
        state: &CollapserState,
    ) where
        V: Clone,
    {
        let mut lookups: Vec<_> = self.lookups.into_iter().collect();
        lookups.sort_unstable_by_key(|(_, lookup)| lookup.arrived);
        // Every place is freed before any caller is answered, as it may look up many keys next.
        let answers: Vec<_> = lookups
            .into_iter()
            .map(|(key, Lookup { place, callers, .. })| {
                drop(place);
                let result = match &mut outcome {
                    Ok(BatchResults(results)) => results
                        .remove(&key)
                        .unwrap_or_else(|| Err(Error::failure(MissingResult)))
                        .map_err(|error| state.own(error)),
                    Err(error) => Err(error.clone()),
                };
                (result, callers)
            })
            .collect();
        for (result, callers) in answers {
            share(result, callers.into_values().map(|it| it.answer));
        }
    }
}

/// The first caller who still waits gets `result` itself, and the others get copies.
fn share<V: Clone>(
    result: Result<V, Error>,
    callers: impl Iterator<Item = oneshot::Sender<BatchAnswer<V>>>,
) {
    let mut callers = callers.filter(|caller| !caller.is_closed());
    let Some(first) = callers.next() else {
        return;
    };
    // Sending fails only if the caller has just left.
    for caller in callers {
        let _ = caller.send(match &result {
            Ok(value) => try_copy(value).map(Ok),
            Err(error) => Some(Err(error.clone())),
        });
    }
    let _ = first.send(Some(result));
}
