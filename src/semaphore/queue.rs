//! The calls that wait for a permit: the highest priority first, and then in order of arrival.

use std::{cmp::Reverse, collections::BTreeMap, task::Waker};

use crate::context::Priority;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(Reverse<Priority>, u64);

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// A waiter that is no longer here has been given a permit.
    waiters: BTreeMap<Place, Waker>,
    by_priority: [usize; Priority::ALL.len()],
    arrivals: u64,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// How many would be ahead of a new call.
    pub(super) fn ahead_of(&self, priority: Priority) -> usize {
        self.by_priority[priority as usize..].iter().sum()
    }

    pub(super) fn push(&mut self, priority: Priority) -> Place {
        let place = Place(Reverse(priority), self.arrivals);
        self.arrivals += 1;
        self.by_priority[priority as usize] += 1;
        self.waiters.insert(place, Waker::noop().clone());
        place
    }

    pub(super) fn pop(&mut self) -> Option<Waker> {
        self.remove(*self.waiters.first_key_value()?.0)
    }

    pub(super) fn remove(&mut self, place: Place) -> Option<Waker> {
        let waker = self.waiters.remove(&place)?;
        self.by_priority[place.0.0 as usize] -= 1;
        Some(waker)
    }

    pub(super) fn waker(&mut self, place: Place) -> Option<&mut Waker> {
        self.waiters.get_mut(&place)
    }
}
