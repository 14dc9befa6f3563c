//! How a call's priority helps it when a bulkhead is full.
//!
//! The call may wait for the next free permit or thread, ahead of lower priorities. So nothing is
//! ever kept idle for it, and no more calls run than the limit allows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{
    context::{Deadline, Priority},
    support::{Nanos, Timestamp},
};

/// Extra room to wait, so that a few critical calls that come together all get through even if the
/// limit is very small.
const SPARE_PLACES: usize = 4;
const WAIT_WITH_NO_DEADLINE: Nanos = Nanos::from_millis(1000);

/// One bulkhead's rule for who may wait.
#[derive(Debug)]
pub(crate) struct Precedence {
    /// How many normal calls have asked to wait since a sheddable one last came.
    waits_since_sheddable: AtomicUsize,
}

impl Default for Precedence {
    fn default() -> Self {
        Self {
            waits_since_sheddable: AtomicUsize::new(usize::MAX),
        }
    }
}

impl Precedence {
    /// For each call that comes, admitted or not.
    #[inline]
    pub(crate) fn note(&self, priority: Priority) {
        if priority == Priority::Sheddable {
            self.waits_since_sheddable.store(0, Relaxed);
        }
    }

    /// For a call that finds the bulkhead full: how many of its priority or higher may wait, beyond
    /// any queue that the user has set.
    ///
    /// Normal calls wait only while sheddable ones keep coming, which would otherwise take the
    /// place that is free a moment later.
    pub(crate) fn places_for(&self, priority: Priority, limit: usize) -> usize {
        let places = limit.saturating_add(SPARE_PLACES);
        let one_more = |waits: usize| (waits < places).then(|| waits + 1);
        let may_wait = match priority {
            Priority::Critical => true,
            Priority::Normal => (self.waits_since_sheddable)
                .fetch_update(Relaxed, Relaxed, one_more)
                .is_ok(),
            Priority::Sheddable => false,
        };
        if may_wait && limit > 0 { places } else { 0 }
    }
}

/// How long the current call may wait because of its priority: half of its time left, so that the
/// other half remains for its work.
pub(crate) fn wait_for_priority() -> Nanos {
    let left = Deadline::current().left(Timestamp::now());
    left.map_or(WAIT_WITH_NO_DEADLINE, |left| left / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_sheddable_call_lets_one_line_of_normal_calls_wait() {
        let precedence = Precedence::default();
        assert_eq!(precedence.places_for(Priority::Normal, 2), 0);
        precedence.note(Priority::Sheddable);
        let places = [(); 7].map(|()| precedence.places_for(Priority::Normal, 2));
        assert_eq!(places, [6, 6, 6, 6, 6, 6, 0]);
    }

    #[test]
    fn nothing_waits_for_a_bulkhead_with_no_places() {
        assert_eq!(Precedence::default().places_for(Priority::Critical, 0), 0);
    }
}
