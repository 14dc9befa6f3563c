//! What all of one registry's scrapes and publishers share.

use std::{
    collections::HashMap,
    future, panic,
    sync::{Arc, Mutex, Once},
};

use super::ledger::Ledger;
use crate::registry::Registry;

pub(super) struct Published {
    /// By the recorder's address.
    pub(super) ledgers: Mutex<HashMap<usize, Ledger>>,
    pub(super) missing_recorder: Once,
    /// A scrape of many commands takes much memory, so only one is under way at a time.
    blocking_work: Arc<tokio::sync::Mutex<()>>,
}

impl Default for Published {
    fn default() -> Self {
        Self {
            ledgers: Mutex::default(),
            missing_recorder: Once::new(),
            blocking_work: Arc::default(),
        }
    }
}

/// Runs `work` on tokio's blocking pool, where it delays no call.
pub(super) async fn off_the_workers<T: Send + 'static>(
    registry: Registry,
    work: fn(&Registry) -> T,
) -> T {
    let lock = registry.published::<Published>().blocking_work.clone();
    let guard = lock.lock_owned().await;
    let task = tokio::task::spawn_blocking(move || {
        let _guard = guard;
        work(&registry)
    });
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(payload)) => panic::resume_unwind(payload),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => future::pending().await,
    }
}
