//! A command that only observes.
//!
//! Its own layers go by [passive](crate::settings::Resolved::passive) settings, so they count each
//! call and change nothing. Beside that call runs a rehearsal: a guarded call with no work, under a
//! second breaker, timeout, rate limit and semaphore that have the stated settings.

mod rehearsal;
mod suggestion;
mod watch;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use self::{rehearsal::RehearsalGuards, suggestion::AnswerTimes};
use super::Command;
use crate::{
    metrics::{Event, EventCounts},
    settings::{Resolved, table},
    support::sync::lock,
};

pub(super) use watch::ObservedCall;

/// What a command has learnt by observing. It is made when the command first observes.
pub(super) struct Observer {
    guards: RehearsalGuards,
    times: AnswerTimes,
    calls: AtomicU64,
    would_have: [AtomicU64; Event::ALL.len()],
    /// `calls` and `would_have` as they were when the settings last changed.
    at_last_change: Mutex<(u64, EventCounts)>,
}

impl Observer {
    pub(super) fn new(key: &Arc<str>) -> Arc<Self> {
        Arc::new(Self {
            guards: RehearsalGuards::new(key),
            times: AnswerTimes::new(),
            calls: AtomicU64::new(0),
            would_have: <_>::default(),
            at_last_change: Mutex::default(),
        })
    }

    /// `pool` has the settings of the pool that the command would use, if it would use one.
    pub(super) fn configure(&self, settings: &Resolved, pool: Option<Resolved>) {
        self.guards.configure(settings, pool);
        *lock(&self.at_last_change) = self.counts();
    }

    fn count_would_have(&self, outcome: Event) {
        self.would_have[outcome as usize].fetch_add(1, Relaxed);
    }

    fn counts(&self) -> (u64, EventCounts) {
        let would_have = |event| self.would_have[event as usize].load(Relaxed);
        (self.calls.load(Relaxed), EventCounts::from_fn(would_have))
    }
}

/// What a [`Command`] has seen in all the time for which it has
/// [only observed](crate::CommandSettings::observe_only).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Observation {
    /// Whether it still only observes.
    pub is_active: bool,
    /// How many calls it has observed.
    pub calls: u64,
    /// How many of them it would have timed out or refused, by outcome. Refusals are estimates,
    /// since refusing would have changed the load.
    pub would_have: EventCounts,
    /// [`calls`](Self::calls), since its settings last changed.
    pub calls_since_change: u64,
    /// [`would_have`](Self::would_have), since its settings last changed.
    pub would_have_since_change: EventCounts,
    /// A timeout that gives twice the time they needed to all but under 0.1% of the answered calls,
    /// and is at least 300 ms. A caller's upload needs none of it. `None` until a call is answered.
    pub suggested_timeout: Option<Duration>,
    /// How many successes that suggestion rests on.
    pub timed_calls: u64,
}

impl Observation {
    /// Whether under 1,000 successes were timed, which is too few to tell the slowest 0.1%. The
    /// suggestion then rests on the slowest so far, and is never below the present timeout.
    pub fn has_too_few_calls(&self) -> bool {
        self.timed_calls < suggestion::ONE_IN
    }
}

impl Command {
    #[inline]
    pub(crate) fn is_observing(&self) -> bool {
        self.0.is_observing.load(Relaxed)
    }

    pub(super) fn observation(&self, stated: &Resolved) -> Option<Observation> {
        let observer = self.0.observer.get()?;
        let (calls_before, before) = lock(&observer.at_last_change).clone();
        let (calls, would_have) = observer.counts();
        let mut seen = Observation {
            is_active: self.is_observing(),
            calls,
            calls_since_change: calls - calls_before,
            would_have_since_change: EventCounts::from_fn(|it| would_have[it] - before[it]),
            would_have,
            suggested_timeout: observer.times.suggest(),
            timed_calls: observer.times.successes(),
        };
        if seen.has_too_few_calls() {
            let present = stated.get(&table::TIMEOUT);
            seen.suggested_timeout = seen.suggested_timeout.map(|it| it.max(present));
        }
        Some(seen)
    }
}
