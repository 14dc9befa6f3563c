//! Who may wait where the user has set no queue.
//!
//! A call may wait for the next free permit or thread if that would otherwise go to a call with a
//! lesser claim. So nothing is ever kept idle for it, and no more calls run than the limit allows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::context::{Priority, Sharing};

/// Extra room to wait, so that a few critical calls that come together all get through even if the
/// limit is very small.
const SPARE_PLACES: usize = 4;

#[derive(Debug)]
pub(crate) struct Precedence {
    /// How many sheddable calls, and how many normal ones, have asked to wait since the last call that
    /// they might outrank. Once too many have, no such rival is likely to be running.
    waits_since_rival: [AtomicUsize; 2],
}

impl Default for Precedence {
    fn default() -> Self {
        let waits_since_rival = [usize::MAX; 2].map(AtomicUsize::new);
        Self { waits_since_rival }
    }
}

impl Precedence {
    /// Must see every call, admitted or not, and in that call's context.
    #[inline]
    pub(crate) fn note(&self, priority: Priority) {
        let sharing = Sharing::current();
        let lowest_affected = match priority {
            _ if sharing.is_patient() => Priority::Sheddable,
            _ if sharing.tenant != 0 => priority,
            Priority::Sheddable => Priority::Normal,
            _ => return,
        };
        for waits in &self.waits_since_rival[lowest_affected as usize..] {
            if waits.load(Relaxed) != 0 {
                waits.store(0, Relaxed);
            }
        }
    }

    /// How many calls of `priority` or higher may wait, when one finds that `limit` is reached.
    pub(crate) fn places_for(&self, priority: Priority, limit: usize) -> usize {
        let places = limit.saturating_add(SPARE_PLACES);
        let one_more = |waits: usize| (waits < places).then(|| waits + 1);
        let may_wait = (self.waits_since_rival.get(priority as usize))
            .is_none_or(|waits| waits.fetch_update(Relaxed, Relaxed, one_more).is_ok());
        if may_wait && limit > 0 { places } else { 0 }
    }
}
