//! Which calls a pool admits, and which of them run. It knows nothing of threads or locks.

use std::collections::VecDeque;

use super::shares::Shares;
use crate::support::Id;

/// An admitted job's number. They only grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId(u64);

#[derive(Debug)]
struct Admitted<J> {
    id: JobId,
    key: Option<Id>,
    job: J,
}

#[derive(Debug)]
pub(super) struct Slots<J> {
    max_running: usize,
    max_queued: usize,
    running: usize,
    /// Jobs that have a slot, and only await their thread.
    ready: VecDeque<Admitted<J>>,
    /// Jobs that have no slot, oldest first.
    waiting: VecDeque<Admitted<J>>,
    /// Of the jobs that run or are ready.
    slot_shares: Shares,
    queue_shares: Shares,
    next_id: u64,
}

impl<J> Slots<J> {
    pub(super) fn new(max_running: usize, max_queued: usize) -> Self {
        Self {
            max_running,
            max_queued,
            running: 0,
            ready: VecDeque::new(),
            waiting: VecDeque::new(),
            slot_shares: Shares::default(),
            queue_shares: Shares::default(),
            next_id: 0,
        }
    }

    pub(super) fn resize(&mut self, max_running: usize, max_queued: usize) {
        (self.max_running, self.max_queued) = (max_running, max_queued);
        self.hand_out_slots();
    }

    pub(super) fn max_running(&self) -> usize {
        self.max_running
    }

    pub(super) fn max_queued(&self) -> usize {
        self.max_queued
    }

    pub(super) fn running(&self) -> usize {
        self.running
    }

    /// How many jobs need a thread now. A pool that has shrunk holds back some that are ready.
    pub(super) fn startable(&self) -> usize {
        let free = self.max_running.saturating_sub(self.running);
        self.ready.len().min(free)
    }

    /// How many jobs cannot start yet.
    pub(super) fn queued(&self) -> usize {
        self.waiting.len() + self.ready.len() - self.startable()
    }

    /// Whether a job with no key would be refused.
    pub(super) fn is_full(&self) -> bool {
        self.slot_shares.taken() >= self.max_running && self.queued() >= self.max_queued
    }

    /// A job with a `key` is held to that key's share of the slots and of the queue.
    pub(super) fn admit(&mut self, key: Option<Id>, job: J) -> Result<JobId, J> {
        let id = JobId(self.next_id);
        if self.slot_shares.has_room(key, self.max_running) {
            self.slot_shares.take(key);
            self.ready.push_back(Admitted { id, key, job });
        } else if !self.is_full() && self.queue_shares.has_room(key, self.max_queued) {
            self.queue_shares.take(key);
            self.waiting.push_back(Admitted { id, key, job });
        } else {
            return Err(job);
        }
        self.next_id += 1;
        Ok(id)
    }

    /// Takes back a job that has not begun.
    pub(super) fn withdraw(&mut self, id: JobId) -> Option<J> {
        if let Ok(place) = self.waiting.binary_search_by_key(&id, |job| job.id) {
            let Admitted { key, job, .. } = self.waiting.remove(place)?;
            self.queue_shares.give_back(key);
            return Some(job);
        }
        let place = self.ready.iter().position(|job| job.id == id)?;
        let Admitted { key, job, .. } = self.ready.remove(place)?;
        self.slot_shares.give_back(key);
        self.hand_out_slots();
        Some(job)
    }

    /// The next job, and the key to [`finish`](Self::finish) it with.
    pub(super) fn start(&mut self) -> Option<(Option<Id>, J)> {
        if self.running >= self.max_running {
            return None;
        }
        let Admitted { key, job, .. } = self.ready.pop_front()?;
        self.running += 1;
        Some((key, job))
    }

    pub(super) fn finish(&mut self, key: Option<Id>) {
        self.running -= 1;
        self.slot_shares.give_back(key);
        self.hand_out_slots();
    }

    /// Gives free slots to the oldest jobs, passing over those whose key has its share.
    fn hand_out_slots(&mut self) {
        let mut place = 0;
        while self.slot_shares.taken() < self.max_running
            && let Some(&Admitted { key, .. }) = self.waiting.get(place)
        {
            if self.slot_shares.has_room(key, self.max_running) {
                self.queue_shares.give_back(key);
                self.slot_shares.take(key);
                self.ready.extend(self.waiting.remove(place));
            } else {
                place += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_slot_passes_over_a_key_that_has_its_share() {
        let [slow, other] = [(); 2].map(|()| Some(Id::unique()));
        let mut slots = Slots::new(2, 4);
        let admitted = (0..10).filter(|_| slots.admit(slow, "slow").is_ok());
        assert_eq!(admitted.count(), 1 + 3);
        slots.admit(other, "first").unwrap();
        slots.admit(other, "second").unwrap();
        assert!(slots.is_full());
        assert_eq!(slots.start(), Some((slow, "slow")));
        assert_eq!(slots.start(), Some((other, "first")));

        slots.finish(other);
        assert_eq!(slots.start(), Some((other, "second")));
        slots.finish(other);
        assert_eq!((slots.start(), slots.queued()), (None, 3));
        slots.finish(slow);
        assert_eq!(slots.start(), Some((slow, "slow")));
    }
}
