//! Plain copies of a collapser's figures.

use std::{fmt, sync::Arc};

use crate::{
    metrics::{Diagnosis, Distribution},
    settings::{Resolved, SettingSnapshot},
};

/// A [`Collapser`](crate::Collapser) at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct CollapserSnapshot {
    /// The collapser key.
    pub key: Arc<str>,
    /// Whether it is refusing lookups now. How its batches end is in their command's diagnosis.
    pub diagnosis: Diagnosis,
    /// The counts of the rolling window.
    pub rolling: CollapserCounts,
    /// The counts since the collapser was made.
    pub total: CollapserCounts,
    /// Keys that wait for their batch to leave or to end.
    pub pending_keys: usize,
    /// The sizes of the batches in the batch-size window.
    pub batch_size: BatchSizes,
    pub(crate) settings: Resolved,
}

impl CollapserSnapshot {
    /// Each setting in force, with its source.
    pub fn settings(&self) -> Vec<SettingSnapshot> {
        self.settings.snapshot()
    }
}

/// What a [`Collapser`](crate::Collapser) has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CollapserCounts {
    /// Keys that left in a batch. Duplicates that were merged count once.
    pub keys_batched: u64,
    /// Batches that left. Each shard's is one.
    pub batches: u64,
    /// Lookups that the request cache answered.
    pub cache_hits: u64,
    /// Lookups that were refused because too many keys were pending.
    pub rejected: u64,
}

/// How many keys a collapser's recent batches held.
///
/// Figures are exact below 32 and within 5% above, and zero when there were no batches.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct BatchSizes(pub(super) Distribution);

impl BatchSizes {
    /// How many batches were measured.
    pub fn count(&self) -> u64 {
        self.0.count()
    }

    /// Their mean size, rounded down.
    pub fn mean(&self) -> u64 {
        self.0.mean()
    }

    /// The size that `percent` of them did not pass, such as `99.5`.
    pub fn percentile(&self, percent: f64) -> u64 {
        self.0.percentile(percent)
    }
}

impl fmt::Debug for BatchSizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchSizes")
            .field("count", &self.count())
            .field("median", &self.percentile(50.0))
            .field("p99", &self.percentile(99.0))
            .finish_non_exhaustive()
    }
}
