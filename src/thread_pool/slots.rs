//! Which calls a pool admits, and which of them run. It knows nothing of threads or locks.

use std::collections::VecDeque;

/// An admitted job's number. They only grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId(u64);

#[derive(Debug)]
pub(super) struct Slots<J> {
    pub(super) max_running: usize,
    pub(super) max_queued: usize,
    running: usize,
    /// Admitted and not begun. Those at the front may have a slot, and only await their thread.
    admitted: VecDeque<(JobId, J)>,
    next_id: u64,
}

impl<J> Slots<J> {
    pub(super) fn new(max_running: usize, max_queued: usize) -> Self {
        Self {
            max_running,
            max_queued,
            running: 0,
            admitted: VecDeque::new(),
            next_id: 0,
        }
    }

    fn free(&self) -> usize {
        self.max_running.saturating_sub(self.running)
    }

    pub(super) fn running(&self) -> usize {
        self.running
    }

    /// How many jobs have a slot and need a thread.
    pub(super) fn startable(&self) -> usize {
        self.admitted.len().min(self.free())
    }

    /// How many jobs wait for a slot.
    pub(super) fn queued(&self) -> usize {
        self.admitted.len() - self.startable()
    }

    pub(super) fn admit(&mut self, job: J) -> Result<JobId, J> {
        if self.admitted.len() >= self.free() + self.max_queued {
            return Err(job);
        }
        let id = JobId(self.next_id);
        self.next_id += 1;
        self.admitted.push_back((id, job));
        Ok(id)
    }

    /// Takes back a job that has not begun.
    pub(super) fn withdraw(&mut self, id: JobId) -> Option<J> {
        let place = self
            .admitted
            .binary_search_by_key(&id, |(id, _)| *id)
            .ok()?;
        self.admitted.remove(place).map(|(_, job)| job)
    }

    pub(super) fn start(&mut self) -> Option<J> {
        if self.free() == 0 {
            return None;
        }
        let (_, job) = self.admitted.pop_front()?;
        self.running += 1;
        Some(job)
    }

    pub(super) fn finish(&mut self) {
        self.running -= 1;
    }
}
