//! Which calls a pool admits, and which of them run. It knows nothing of threads or locks.

use std::{cmp::Reverse, collections::VecDeque};

use super::shares::Shares;
use crate::{call::Precedence, context::Priority, support::Id};

/// An admitted job's place in the order of service: by priority, and then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId(Reverse<Priority>, u64);

/// What a job is admitted as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Class {
    /// A job with a key is held to that key's share of the slots and of the queue.
    pub(super) key: Option<Id>,
    pub(super) priority: Priority,
}

#[derive(Debug)]
struct Admitted<J> {
    id: JobId,
    class: Class,
    job: J,
}

/// How a job got in.
#[derive(Debug)]
pub(super) enum Entry<J> {
    /// There was a slot, or room in the queue.
    Free,
    /// It took the place in the queue of this job, whose priority is lower.
    InPlaceOf(J),
    /// It waits beyond the end of the queue, for its priority's sake.
    BeyondQueue,
}

#[derive(Debug)]
pub(super) struct Slots<J> {
    max_running: usize,
    max_queued: usize,
    running: usize,
    /// Jobs that have a slot, and only await their thread.
    ready: VecDeque<Admitted<J>>,
    /// Jobs that have no slot, in order of service.
    waiting: VecDeque<Admitted<J>>,
    /// Of the jobs that run or are ready.
    slot_shares: Shares,
    queue_shares: Shares,
    precedence: Precedence,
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
            precedence: Precedence::default(),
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

    pub(super) fn admit(&mut self, class: Class, job: J) -> Result<(JobId, Entry<J>), J> {
        let id = JobId(Reverse(class.priority), self.next_id);
        self.next_id += 1;
        self.precedence.note(class.priority);
        if self.slot_shares.has_room(class.key, self.max_running) {
            self.give_slot(Admitted { id, class, job });
            return Ok((id, Entry::Free));
        }
        let ahead = self.waiting.partition_point(|other| other.id < id);
        let entry = if !self.is_full() && self.queue_shares.has_room(class.key, self.max_queued) {
            Entry::Free
        } else if ahead < self.waiting.len().min(self.max_queued) {
            let last = self.leave_queue(self.waiting.len() - 1);
            Entry::InPlaceOf(last.job)
        } else if let places @ 1.. = self.precedence.places_for(class.priority, self.max_running)
            && ahead < self.max_queued.saturating_add(places)
        {
            Entry::BeyondQueue
        } else {
            return Err(job);
        };
        self.queue_shares.take(class.key);
        self.waiting.insert(ahead, Admitted { id, class, job });
        Ok((id, entry))
    }

    /// Takes back a job that has not begun.
    pub(super) fn withdraw(&mut self, id: JobId) -> Option<J> {
        if let Ok(place) = self.waiting.binary_search_by_key(&id, |job| job.id) {
            return Some(self.leave_queue(place).job);
        }
        let place = self.ready.iter().position(|job| job.id == id)?;
        let Admitted { class, job, .. } = self.ready.remove(place)?;
        self.free_slot(class);
        Some(job)
    }

    /// The next job, and the class to [`finish`](Self::finish) it with.
    pub(super) fn start(&mut self) -> Option<(Class, J)> {
        if self.running >= self.max_running {
            return None;
        }
        let Admitted { class, job, .. } = self.ready.pop_front()?;
        self.running += 1;
        Some((class, job))
    }

    pub(super) fn finish(&mut self, class: Class) {
        self.running -= 1;
        self.free_slot(class);
    }

    fn leave_queue(&mut self, place: usize) -> Admitted<J> {
        let admitted = self.waiting.remove(place).expect("a place in the queue");
        self.queue_shares.give_back(admitted.class.key);
        admitted
    }

    fn give_slot(&mut self, admitted: Admitted<J>) {
        self.slot_shares.take(admitted.class.key);
        self.ready.push_back(admitted);
    }

    fn free_slot(&mut self, class: Class) {
        self.slot_shares.give_back(class.key);
        self.hand_out_slots();
    }

    /// Gives free slots to the first jobs in the queue, passing over those whose key has its share.
    fn hand_out_slots(&mut self) {
        let mut place = 0;
        while self.slot_shares.taken() < self.max_running
            && let Some(&Admitted { class, .. }) = self.waiting.get(place)
        {
            if self.slot_shares.has_room(class.key, self.max_running) {
                let admitted = self.leave_queue(place);
                self.give_slot(admitted);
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
        let [slow, other] = [(); 2].map(|()| Class {
            key: Some(Id::unique()),
            priority: Priority::Normal,
        });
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
