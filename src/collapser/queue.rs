//! The batches that have not left yet, and when each is due.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use tokio::sync::oneshot;

use super::{
    CollapserState,
    batch::{Batch, BatchAnswer, Seniority},
};
use crate::{
    error::Error,
    support::{Nanos, Timestamp},
};

/// At most one open batch for each shard `S`.
pub(super) struct OpenBatches<K, V, S> {
    open: HashMap<S, Open<K, V>>,
    /// When the latest batch was, or is, due.
    tick: Timestamp,
}

/// A batch, until a caller takes it to send it.
pub(super) struct Open<K, V> {
    pub(super) batch: Batch<K, V>,
    /// Ends when the batch's last caller leaves.
    pub(super) abandoned: oneshot::Receiver<()>,
    interest: Weak<Interest>,
    due: Timestamp,
}

/// Each caller of a batch holds one `Arc` of this, so it is dropped when the last of them leaves.
/// Its address also tells that batch from a later one.
type Interest = oneshot::Sender<()>;

/// One caller's part in a batch.
pub(super) struct Share<V> {
    pub(super) due: Timestamp,
    pub(super) answer: oneshot::Receiver<BatchAnswer<V>>,
    turn: Seniority,
    interest: Arc<Interest>,
}

/// A caller's ticket and, if the caller filled it, the batch to send.
type Joined<K, V> = (Share<V>, Option<Open<K, V>>);

impl<K, V, S> Default for OpenBatches<K, V, S> {
    fn default() -> Self {
        Self {
            open: HashMap::new(),
            tick: Timestamp::LONG_AGO,
        }
    }
}

impl<K: Hash + Eq + Clone, V, S: Hash + Eq + Clone> OpenBatches<K, V, S> {
    /// Adds a caller to its shard's batch.
    pub(super) fn join(
        &mut self,
        now: Timestamp,
        shard: &S,
        key: K,
        state: &Arc<CollapserState>,
    ) -> Result<Joined<K, V>, Error> {
        let settings = state.settings();
        let current = self.open.get_mut(shard);
        let current = current.and_then(|open| Some((open.interest.upgrade()?, open)));
        let (ticket, size) = match current {
            Some((interest, open)) => (open.join(key, interest, state)?, open.batch.len()),
            None => {
                let (mut open, interest) = Open::new(self.next_tick(now, settings.delay));
                let ticket = open.join(key, interest, state)?;
                self.tick = open.due;
                self.open.insert(shard.clone(), open);
                (ticket, 1)
            }
        };
        let full = (size >= settings.max_batch_size).then(|| self.open.remove(shard));
        Ok((ticket, full.flatten()))
    }

    /// When a new batch is due. Batches leave at a fixed rate while lookups keep coming, and the
    /// first after a pause waits the whole delay.
    fn next_tick(&self, now: Timestamp, delay: Nanos) -> Timestamp {
        let latest = now + delay;
        [self.tick, self.tick + delay]
            .into_iter()
            .find(|&tick| now < tick)
            .map_or(latest, |tick| tick.min(latest))
    }

    /// The ticket's batch, unless another caller has taken it.
    pub(super) fn take(&mut self, shard: &S, ticket: &Share<V>) -> Option<Open<K, V>> {
        self.batch_of(shard, ticket)?;
        self.open.remove(shard)
    }

    /// Takes a caller out of a batch that has not left.
    pub(super) fn leave(&mut self, shard: &S, key: &K, ticket: &Share<V>) {
        if let Some(batch) = self.batch_of(shard, ticket) {
            batch.leave(key, ticket.turn);
            if batch.len() == 0 {
                self.open.remove(shard);
            }
        }
    }

    fn batch_of(&mut self, shard: &S, ticket: &Share<V>) -> Option<&mut Batch<K, V>> {
        let open = self.open.get_mut(shard)?;
        (open.interest.as_ptr() == Arc::as_ptr(&ticket.interest)).then_some(&mut open.batch)
    }
}

impl<K: Hash + Eq + Clone, V> Open<K, V> {
    fn new(due: Timestamp) -> (Self, Arc<Interest>) {
        let (sender, abandoned) = oneshot::channel();
        let interest = Arc::new(sender);
        let open = Self {
            batch: Batch::new(),
            abandoned,
            interest: Arc::downgrade(&interest),
            due,
        };
        (open, interest)
    }

    fn join(
        &mut self,
        key: K,
        interest: Arc<Interest>,
        state: &Arc<CollapserState>,
    ) -> Result<Share<V>, Error> {
        let (turn, answer) = self.batch.join(key, state)?;
        Ok(Share {
            due: self.due,
            answer,
            turn,
            interest,
        })
    }
}
