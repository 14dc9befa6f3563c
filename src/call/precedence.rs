//! What a call's priority gets it at a bulkhead that is full.
//!
//! It may wait for the next free place, ahead of lower priorities. So no place is ever kept empty
//! for it, and no more calls run than the limit allows.

use crate::{
    context::{Deadline, Priority},
    support::{Nanos, Timestamp},
};

/// So that critical calls that come together all get their turn at a very small limit.
const SPARE_PLACES: usize = 4;
const WAIT_WITH_NO_DEADLINE: Nanos = Nanos::from_millis(1000);

/// How many calls of `priority` or higher may wait, beyond any queue that the user has set.
pub(crate) fn places_for(priority: Priority, limit: usize, sheddable_running: usize) -> usize {
    match priority {
        Priority::Critical if limit > 0 => limit.saturating_add(SPARE_PLACES),
        Priority::Normal => sheddable_running,
        _ => 0,
    }
}

/// How long the running call may wait in such a place. It keeps the other half for its work.
pub(crate) fn wait_for_priority() -> Nanos {
    let left = Deadline::current().left(Timestamp::now());
    left.map_or(WAIT_WITH_NO_DEADLINE, |left| left / 2)
}
