//! Takes a lookup through its batch.
//!
//! Until a batch leaves there is no task: each caller waits for the tick, and the first to wake
//! sends it, so it depends on no one caller. It then runs as a task of its own, out of reach of any
//! caller's deadline and task-locals, and is dropped when its last caller leaves.

use std::{
    hash::Hash,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, select},
};
use tokio::{
    task::{consume_budget, yield_now},
    time::timeout_at,
};
use tower::BoxError;
use tracing::{Instrument, Span};

use super::{
    BatchResults, CollapserState,
    batch::BatchAnswer,
    queue::{Open, OpenBatches, Share},
};
use crate::{
    call::{Guarded, TimeLimit},
    command::Command,
    context::{RequestScope, Sharing},
    error::Error,
    metrics::Event,
    support::{Id, Nanos, Timestamp, sync::lock},
};

/// Callers wait this much longer than the batch's timeout, so that they get its error.
const ANSWER_MARGIN: Nanos = Nanos::from_millis(50);

pub(super) type ShardFn<K, S> = Box<dyn Fn(&K) -> S + Send + Sync>;

/// A [`Batcher`] without the types of its batch function and shards.
pub(super) trait LookUp<K, V>: Send + Sync {
    /// Does nothing before it is polled.
    fn look_up(
        self: Arc<Self>,
        scope: Option<RequestScope>,
        key: K,
    ) -> BoxFuture<'static, Result<V, Error>>;
}

pub(super) struct Batcher<K, V, S, F> {
    pub(super) id: Id,
    pub(super) state: Arc<CollapserState>,
    pub(super) command: Command,
    pub(super) shard_of: ShardFn<K, S>,
    pub(super) load: Arc<F>,
    /// For the lookups that belong to no request scope.
    pub(super) unscoped: Arc<Mutex<OpenBatches<K, V, S>>>,
}

impl<K, V, S, F, Fut> LookUp<K, V> for Batcher<K, V, S, F>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    V: Clone + Send + 'static,
    S: Hash + Eq + Clone + Send + Sync + 'static,
    F: Fn(Vec<K>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<BatchResults<K, V>, BoxError>> + Send + 'static,
{
    fn look_up(
        self: Arc<Self>,
        scope: Option<RequestScope>,
        key: K,
    ) -> BoxFuture<'static, Result<V, Error>> {
        Box::pin(async move {
            loop {
                let limit = TimeLimit {
                    timeout: self.longest_wait(),
                    knob: Command::TIMEOUT_KNOB,
                    needs_time_to_start: false,
                };
                let wait = self.wait_for_batch(scope.as_ref(), &key).map(Ok);
                let answer = Guarded::start(limit, |_| wait);
                if let Some(result) = answer.await.map_err(|error| self.state.own(error))? {
                    return result;
                }
            }
        })
    }
}

impl<K, V, S, F, Fut> Batcher<K, V, S, F>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    V: Clone + Send + 'static,
    S: Hash + Eq + Clone + Send + Sync + 'static,
    F: Fn(Vec<K>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<BatchResults<K, V>, BoxError>> + Send + 'static,
{
    /// How long a caller waits. It only matters if nothing drives the runtime that has the batch.
    fn longest_wait(&self) -> Nanos {
        let until_sent = self.state.settings().delay + Sharing::current().patience;
        until_sent + self.command.current_timeout() + ANSWER_MARGIN
    }

    async fn wait_for_batch(&self, scope: Option<&RequestScope>, key: &K) -> BatchAnswer<V> {
        let queue = scope.map_or_else(|| self.unscoped.clone(), |scope| scope.slot(self.id));
        let shard = (self.shard_of)(key);
        let now = Timestamp::now();
        let joined = lock(&queue).join(now, &shard, key.clone(), &self.state);
        let (ticket, mut ours_to_send) = match joined {
            Ok(joined) => joined,
            Err(refusal) => {
                self.state.record_refusal(now, &refusal);
                // A caller that is refused again and again must still let other tasks run.
                consume_budget().await;
                return Some(Err(refusal));
            }
        };
        let mut caller = Withdrawal {
            queue: &queue,
            shard: &shard,
            key,
            ticket,
        };

        let ticket = &mut caller.ticket;
        let mut early = None;
        if ours_to_send.is_none() {
            if ticket.due <= now {
                // Even with no delay, lookups that are polled together go together.
                yield_now().await;
            }
            early = timeout_at(ticket.due.to_instant(), &mut ticket.answer)
                .await
                .ok();
            ours_to_send = lock(&queue).take(&shard, ticket);
        }
        if let Some(open) = ours_to_send {
            self.send(open, scope.cloned());
        }
        let answer = match early {
            Some(answer) => answer,
            None => (&mut ticket.answer).await,
        };
        answer.unwrap_or_else(|_| {
            let lost = Error::failure("the batch's task panicked, or its runtime shut down");
            Some(Err(self.state.own(lost)))
        })
    }

    fn send(&self, open: Open<K, V>, scope: Option<RequestScope>) {
        let Open {
            mut batch,
            abandoned,
            ..
        } = open;
        let (state, command, load) = (self.state.clone(), self.command.clone(), self.load.clone());
        // A batch that serves many requests has no one parent span.
        let parent = scope.as_ref().map_or_else(Span::none, |_| Span::current());
        let (collapser, keys) = (state.key(), batch.len());
        let span = tracing::info_span!(target: "tower_hystrix::collapser", parent: &parent, "batch", collapser, keys);
        batch.link(&span);
        let span = if span.is_disabled() { parent } else { span };
        let task = async move {
            let (keys, priority, sharing) = (batch.keys(), batch.priority(), batch.sharing());
            let (recorder, size) = (command.recorder(), keys.len() as u64);
            let call = async {
                let now = Timestamp::now();
                state.record_batch(now, size);
                recorder.count(now, Event::Collapsed, size);
                let call = priority.run(command.run(async move { load(keys).await }));
                sharing.run(call).await
            };
            let call = Box::pin(AssertUnwindSafe(call).catch_unwind());
            if let Either::Right((outcome, _)) = select(abandoned, call).await {
                let panicked = |panic: Box<_>| Err(state.own(Error::from_panic(&*panic)));
                batch.answer(outcome.unwrap_or_else(panicked), &state);
            }
        };
        tokio::spawn(RequestScope::around(scope, task.instrument(span)));
    }
}

/// Takes its key out of a batch that has not left, when dropped.
struct Withdrawal<'a, K: Hash + Eq + Clone, V, S: Hash + Eq + Clone> {
    queue: &'a Mutex<OpenBatches<K, V, S>>,
    shard: &'a S,
    key: &'a K,
    ticket: Share<V>,
}

impl<K: Hash + Eq + Clone, V, S: Hash + Eq + Clone> Drop for Withdrawal<'_, K, V, S> {
    fn drop(&mut self) {
        lock(self.queue).leave(self.shard, self.key, &self.ticket);
    }
}
