use std::{sync::Arc, time::Duration};

use super::ThreadPool;
use crate::settings::{Assignments, InvalidSetting, Resolved, Section, table};

/// The settings of a [`ThreadPool`], to build one with or to change one by.
#[derive(Clone, Debug)]
#[must_use]
pub struct ThreadPoolBuilder {
    pub(super) name: Arc<str>,
    pub(crate) assignments: Assignments,
}

impl ThreadPoolBuilder {
    /// How many calls run at once, unless [`maximum_size`](Self::maximum_size) allows more.
    pub fn core_size(mut self, threads: usize) -> Self {
        self.assignments.set(&table::CORE_SIZE, threads);
        self
    }

    /// How many threads the pool grows to before any call queues. It is the core size by default,
    /// and cannot be less.
    pub fn maximum_size(mut self, threads: usize) -> Self {
        self.assignments.set(&table::MAXIMUM_SIZE, threads);
        self.assignments.set(&table::ALLOW_MAXIMUM_SIZE, true);
        self
    }

    /// How many calls may wait for a thread. Their timeouts run while they wait, and one that is
    /// left less time than calls take is rejected.
    pub fn queue_size(mut self, calls: usize) -> Self {
        self.assignments
            .set(&table::MAX_QUEUE_SIZE, calls.try_into().unwrap_or(i64::MAX));
        self.assignments
            .set(&table::QUEUE_REJECTION_THRESHOLD, calls);
        self
    }

    /// How long an idle thread stays. Core threads retire too.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.assignments.set(&table::KEEP_ALIVE, keep_alive);
        self
    }

    /// Makes the pool, with no threads yet.
    ///
    /// # Errors
    ///
    /// If a setting is out of its range, or the sizes leave no thread or contradict each other.
    pub fn build(self) -> Result<ThreadPool, InvalidSetting> {
        let settings = Resolved::from_code(Section::ThreadPool, &self.name, &self.assignments)?;
        Ok(ThreadPool::new(self.name, self.assignments, settings))
    }
}
