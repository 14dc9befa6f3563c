//! What a command that only observes goes by.

use super::{Assignments, Isolation, Resolved, table};

const UNLIMITED: usize = i32::MAX as usize;

impl Resolved {
    /// These settings, with everything turned off that could change a call.
    pub(crate) fn passive(&self) -> Self {
        let mut off = Assignments::default();
        for switch in [
            &table::TIMEOUT_ENABLED,
            &table::BREAKER_ENABLED,
            &table::ADAPTIVE_ENABLED,
            &table::ADAPTIVE_RATE,
            &table::FALLBACK_ENABLED,
            &table::REQUEST_CACHE_ENABLED,
            &table::HEDGE,
        ] {
            off.set(switch, false);
        }
        for count in [
            &table::MAX_RETRIES,
            &table::REPLICA_RETRIES,
            &table::INJECTED_ERRORS,
            &table::INJECTED_HANGS,
            &table::INJECTED_DELAYS,
        ] {
            off.set(count, 0);
        }
        off.set(&table::ISOLATION, Isolation::Semaphore);
        off.set(&table::MAX_CONCURRENT, UNLIMITED);
        off.set(&table::MAX_OPEN_STREAMS, UNLIMITED);
        off.set(&table::RATE_CALLS, None);
        off.set(&table::INTERRUPT_ON_TIMEOUT, true);
        off.set(&table::INTERRUPT_ON_CANCEL, true);
        self.under(&off)
    }

    /// These settings, with a semaphore that admits as many calls as `pool` runs and queues.
    pub(crate) fn with_room_of(&self, pool: &Self) -> Self {
        let mut room = Assignments::default();
        room.set(&table::MAX_CONCURRENT, pool.threads() + pool.queue_size());
        room.set(&table::ADAPTIVE_ENABLED, false);
        self.under(&room)
    }
}
