//! How a call's priority helps it when a bulkhead is full.
//!
//! The call may wait for the next free permit or thread, ahead of lower priorities. So nothing is
//! ever kept idle for it, and no more calls run than the limit allows.

use crate::{
    context::{Deadline, Priority},
    support::{Nanos, Timestamp},
};

/// Extra room to wait, so that a few critical calls that come together all get through even if the
/// limit is very small.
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

/// How long the current call may wait because of its priority: half of its time left, so that the
/// other half remains for its work.
pub(crate) fn wait_for_priority() -> Nanos {
    let left = Deadline::current().left(Timestamp::now());
    left.map_or(WAIT_WITH_NO_DEADLINE, |left| left / 2)
}
