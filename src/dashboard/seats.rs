//! The limit on readers of the stream. Each reader holds one "seat".

use std::sync::{Arc, Mutex, Weak};

use crate::support::{Nanos, Timestamp, sync::lock};

/// A reader is sent a ping twice a second. One who has taken nothing for this long has stalled.
const PATIENCE: Nanos = Nanos::from_millis(10_000);

#[derive(Default)]
pub(super) struct Seats(Mutex<Vec<Weak<Lapse>>>);

/// When a seat lapses, or `None` once it has been taken away.
type Lapse = Mutex<Option<Timestamp>>;

/// One reader's place, which a drop frees.
pub(super) struct Seat(Arc<Lapse>);

impl Seats {
    pub(super) fn take(&self, limit: usize) -> Option<Seat> {
        let now = Timestamp::now();
        let mut seats = lock(&self.0);
        // A stalled reader's stream is not polled, so it cannot give up its own seat.
        seats.retain(|seat| {
            let claim = seat.upgrade();
            claim.is_some_and(|claim| {
                let mut lapses = lock(&claim);
                *lapses = lapses.filter(|&lapses| now < lapses);
                lapses.is_some()
            })
        });
        (seats.len() < limit).then(|| {
            let claim = Arc::new(Mutex::new(Some(now + PATIENCE)));
            seats.push(Arc::downgrade(&claim));
            Seat(claim)
        })
    }
}

impl Seat {
    /// Says whether the reader still has it.
    pub(super) fn renew(&self) -> bool {
        let mut lapses = lock(&self.0);
        *lapses = lapses.map(|_| Timestamp::now() + PATIENCE);
        lapses.is_some()
    }
}
