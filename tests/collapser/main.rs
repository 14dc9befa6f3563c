//! The request collapser, on the paused clock.

mod batching;
mod cache;
mod context;
mod failures;
mod leaving;
mod limits;
#[path = "../support/mod.rs"]
mod support;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower_hystrix::{collapser::CollapserBuilder, *};

use crate::support::times::ms;

/// When a batch reached the backend, in milliseconds, and its keys.
type TimedBatch = (u128, Vec<u32>);

/// A collapser over a backend that answers each key with ten times that key, in reverse order.
struct Fixture {
    registry: Registry,
    command: Command,
    collapser: Collapser<u32, u32>,
    batches: Arc<Mutex<Vec<TimedBatch>>>,
}

impl Fixture {
    /// The backend fails any batch that holds this key.
    const POISON: u32 = 13;
    const LATENCY: Duration = ms(100);

    fn new<S>(set_up: impl FnOnce(CollapserBuilder<u32>) -> CollapserBuilder<u32, S>) -> Self
    where
        S: std::hash::Hash + Eq + Clone + Send + Sync + 'static,
    {
        let (registry, began) = (Registry::new(), Instant::now());
        let command = registry.command("backend");
        let batches = Arc::<Mutex<Vec<_>>>::default();
        let seen = batches.clone();
        let load = move |keys: Vec<u32>| {
            let at = began.elapsed().as_millis();
            seen.lock().unwrap().push((at, keys.clone()));
            async move {
                sleep(Self::LATENCY).await;
                if keys.contains(&Self::POISON) {
                    return Err("poisoned".into());
                }
                Ok(keys.into_iter().rev().map(|key| (key, key * 10)).collect())
            }
        };
        let collapser = set_up(registry.collapser("lookups")).build(&command, load);
        Self {
            registry,
            command,
            collapser: collapser.unwrap(),
            batches,
        }
    }

    fn plain() -> Self {
        Self::new(|collapser| collapser)
    }

    async fn get_all(&self, keys: impl IntoIterator<Item = u32>) -> Vec<Result<u32, Error>> {
        futures_util::future::join_all(keys.into_iter().map(|key| self.collapser.get(key))).await
    }

    async fn values(&self, keys: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let results = self.get_all(keys).await;
        results.into_iter().map(Result::unwrap).collect()
    }

    async fn get_after(&self, delay: u64, key: u32) -> u32 {
        sleep(ms(delay)).await;
        self.collapser.get(key).await.unwrap()
    }

    fn timed_batches(&self) -> Vec<TimedBatch> {
        self.batches.lock().unwrap().clone()
    }

    fn batches(&self) -> Vec<Vec<u32>> {
        let timed = self.timed_batches();
        timed.into_iter().map(|(_, keys)| keys).collect()
    }

    fn sorted_batches(&self) -> Vec<Vec<u32>> {
        let mut batches = self.batches();
        batches.sort();
        batches
    }

    fn count(&self, event: Event) -> u64 {
        self.command.snapshot().total[event]
    }

    fn pending(&self) -> usize {
        self.collapser.snapshot().pending_keys
    }
}
