//! Which calls a pool admits, and which of them run. The threads and the lock are in `workers`.
//!
//! A *slot* is the right to run. A pool has one for each thread that it may have.

use std::collections::VecDeque;

use super::shares::Shares;
use crate::{
    support::{Id, Nanos, Timestamp},
    waiting_room::{Arrival, Caller, Entered, Precedence, Queue, Room, Stay, Terms, Ticket},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JobId {
    /// The job got a slot at once.
    Direct(u64),
    Queued(Ticket),
}

/// A job that has a slot.
#[derive(Debug)]
pub(super) struct Slotted<J> {
    id: JobId,
    /// A job with a key is held to that key's share of the slots and of the queue.
    pub(super) key: Option<Id>,
    /// `None` if the job did not wait.
    pub(super) arrival: Option<Arrival>,
    pub(super) job: J,
}

/// How a job was admitted.
#[derive(Debug)]
pub(super) enum Admitted<J> {
    Slot(JobId),
    /// The job waits. The second field is the job whose place it took, if any.
    Queue(Stay, Option<J>),
}

/// The sizes that a pool's settings give it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub(super) threads: usize,
    pub(super) queue: usize,
    pub(super) is_queue_measured: bool,
}

#[derive(Debug)]
pub(super) struct Slots<J> {
    /// Change the sizes only with [`resize`](Self::resize).
    pub(super) sizes: Sizes,
    pub(super) running: usize,
    /// Jobs that only await their thread.
    ready: VecDeque<Slotted<J>>,
    waiting: Room<J>,
    /// Counts the jobs that run or are ready.
    slot_shares: Shares,
    /// Counts the jobs that wait, except patient ones, which take no place in the pool's queue.
    queue_shares: Shares,
    precedence: Precedence,
    direct_jobs: u64,
}

impl<J> Slots<J> {
    pub(super) fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            running: 0,
            ready: VecDeque::new(),
            waiting: Room::default(),
            slot_shares: Shares::default(),
            queue_shares: Shares::default(),
            precedence: Precedence::default(),
            direct_jobs: 0,
        }
    }

    pub(super) fn resize(&mut self, sizes: Sizes) {
        self.sizes = sizes;
        self.hand_out_slots();
    }

    /// How many jobs need a thread now. A pool that has shrunk holds back some that are ready.
    pub(super) fn startable(&self) -> usize {
        let free = self.sizes.threads.saturating_sub(self.running);
        self.ready.len().min(free)
    }

    /// How many jobs cannot start yet.
    pub(super) fn queued(&self) -> usize {
        self.waiting.len() + self.ready.len() - self.startable()
    }

    /// Whether a job with no key would be refused.
    pub(super) fn is_full(&self) -> bool {
        let queued = self.queued() - self.waiting.patient();
        self.slot_shares.taken >= self.sizes.threads && queued >= self.sizes.queue
    }

    /// Whether the pool has room only for other keys.
    pub(super) fn has_its_share(&self, key: Option<Id>) -> bool {
        key.is_some() && !self.queue_shares.has_room(key, self.sizes.queue)
    }

    /// Gives `job` a slot or a place in the queue, or else gives it back. Nearly all jobs end
    /// within `needed`.
    pub(super) fn admit(
        &mut self,
        now: Timestamp,
        caller: Caller,
        needed: Nanos,
        job: J,
    ) -> Result<Admitted<J>, J> {
        let key = caller.key;
        self.precedence.note(caller.priority);
        if self.slot_shares.has_room(key, self.sizes.threads) {
            self.direct_jobs += 1;
            let id = JobId::Direct(self.direct_jobs);
            self.give_slot(id, key, None, job);
            return Ok(Admitted::Slot(id));
        }
        let terms = self.terms(caller, needed);
        let Entered { stay, displaced } = self.waiting.enter(now, caller, terms, job)?;
        if !caller.is_patient() {
            self.queue_shares.take(key);
        }
        let displaced = displaced.inspect(|&(ticket, _)| self.free_place(ticket));
        Ok(Admitted::Queue(stay, displaced.map(|(_, job)| job)))
    }

    fn terms(&self, caller: Caller, needed: Nanos) -> Terms {
        let Sizes { threads, queue, .. } = self.sizes;
        let has_place = !self.is_full() && self.queue_shares.has_room(caller.key, queue);
        Terms {
            // Waiting cannot cost a call its answer if it has no deadline.
            queue: match self.sizes.is_queue_measured && caller.time_left != Nanos::FOREVER {
                true => Queue::Measured { has_evidence: true },
                false => Queue::Fixed {
                    max_wait: Nanos::FOREVER,
                },
            },
            // A key that has its share finds the queue full.
            places: match has_place {
                true => queue,
                false => queue.min(self.queue_shares.taken),
            },
            extra_places: match has_place || caller.is_patient() {
                true => 0,
                false => self.precedence.places_for(caller.priority, threads),
            },
            needed,
        }
    }

    /// Takes back a job that has not begun.
    pub(super) fn withdraw(&mut self, id: JobId) -> Option<J> {
        if let JobId::Queued(ticket) = id
            && let Some(job) = self.waiting.leave(ticket)
        {
            self.free_place(ticket);
            return Some(job);
        }
        let index = self.ready.iter().position(|job| job.id == id)?;
        let Slotted { key, job, .. } = self.ready.remove(index)?;
        self.free_slot(key);
        Some(job)
    }

    pub(super) fn start(&mut self) -> Option<Slotted<J>> {
        if self.running >= self.sizes.threads {
            return None;
        }
        self.ready.pop_front().inspect(|_| self.running += 1)
    }

    pub(super) fn finish(&mut self, key: Option<Id>) {
        self.running -= 1;
        self.free_slot(key);
    }

    fn free_place(&mut self, ticket: Ticket) {
        if !ticket.claim().is_patient {
            self.queue_shares.give_back(ticket.key());
        }
    }

    fn give_slot(&mut self, id: JobId, key: Option<Id>, arrival: Option<Arrival>, job: J) {
        self.slot_shares.take(key);
        self.ready.push_back(Slotted {
            id,
            key,
            arrival,
            job,
        });
    }

    fn free_slot(&mut self, key: Option<Id>) {
        self.slot_shares.give_back(key);
        self.hand_out_slots();
    }

    /// Gives free slots to the jobs whose turn it is, passing over those whose key has its share.
    fn hand_out_slots(&mut self) {
        let threads = self.sizes.threads;
        while self.slot_shares.taken < threads
            && let Some((ticket, arrival)) =
                (self.waiting).next(|ticket| self.slot_shares.has_room(ticket.key(), threads))
            && let Some(job) = self.waiting.serve(ticket)
        {
            self.free_place(ticket);
            self.give_slot(JobId::Queued(ticket), ticket.key(), Some(arrival), job);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_slot_passes_over_a_key_that_has_its_share() {
        let [slow, other] = [(); 2].map(|()| Some(Id::unique()));
        let mut slots = Slots::new(Sizes {
            threads: 2,
            queue: 4,
            is_queue_measured: false,
        });
        let mut admit = |key, job| {
            let now = Timestamp::now();
            let caller = Caller {
                key,
                ..Caller::current(now)
            };
            slots.admit(now, caller, Nanos::ZERO, job).is_ok()
        };
        assert_eq!((0..10).filter(|_| admit(slow, "slow")).count(), 1 + 3);
        assert!(admit(other, "first") && admit(other, "second"));
        assert!(slots.is_full());
        let start = |slots: &mut Slots<_>| slots.start().map(|it| it.job);
        assert_eq!(start(&mut slots), Some("slow"));
        assert_eq!(start(&mut slots), Some("first"));

        slots.finish(other);
        assert_eq!(start(&mut slots), Some("second"));
        slots.finish(other);
        assert_eq!((start(&mut slots), slots.queued()), (None, 3));
        slots.finish(slow);
        assert_eq!(start(&mut slots), Some("slow"));
    }
}
