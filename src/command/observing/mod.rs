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
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use self::{rehearsal::Understudies, suggestion::AnswerTimes};
use super::Command;
use crate::metrics::Event;

pub(super) use watch::Watch;

/// What a command has learnt by observing. It is made when the command first observes.
pub(super) struct Observer {
    pub(super) understudies: Understudies,
    times: AnswerTimes,
    calls: AtomicU64,
    would_have: [AtomicU64; Observation::OUTCOMES.len()],
}

impl Observer {
    pub(super) fn new(key: &Arc<str>) -> Arc<Self> {
        Arc::new(Self {
            understudies: Understudies::new(key),
            times: AnswerTimes::default(),
            calls: AtomicU64::new(0),
            would_have: <_>::default(),
        })
    }

    fn count_would_have(&self, outcome: Event) {
        if let Some(index) = Observation::index_of(outcome) {
            self.would_have[index].fetch_add(1, Relaxed);
        }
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
    /// A timeout that gives twice the time they needed to all but under 0.1% of the answered calls,
    /// and is at least 300 ms. A caller's upload needs none of it. `None` until a call is answered.
    pub suggested_timeout: Option<Duration>,
    /// How many answered calls that suggestion rests on.
    pub timed_calls: u64,
    would_have: [u64; Self::OUTCOMES.len()],
}

impl Observation {
    /// The outcomes that only enforcing brings about.
    pub const OUTCOMES: [Event; 5] = [
        Event::Timeout,
        Event::ShortCircuited,
        Event::SemaphoreRejected,
        Event::ThreadPoolRejected,
        Event::RateLimited,
    ];

    /// How many calls would have ended in `outcome`, one of [`OUTCOMES`](Self::OUTCOMES).
    ///
    /// Refusals are estimates, since refusing would have changed the load.
    pub fn would_have(&self, outcome: Event) -> u64 {
        Self::index_of(outcome).map_or(0, |index| self.would_have[index])
    }

    /// Whether under 1,000 calls were timed, which is too few to tell the slowest 0.1%. The
    /// suggestion then rests on the slowest so far.
    pub fn has_too_few_calls(&self) -> bool {
        self.timed_calls < suggestion::ONE_IN
    }

    fn index_of(outcome: Event) -> Option<usize> {
        Self::OUTCOMES.iter().position(|it| *it == outcome)
    }
}

impl Command {
    #[inline]
    pub(crate) fn is_observing(&self) -> bool {
        self.0.is_observing.load(Relaxed)
    }

    pub(super) fn observation(&self) -> Option<Observation> {
        let observer = self.0.observer.get()?;
        Some(Observation {
            is_active: self.is_observing(),
            calls: observer.calls.load(Relaxed),
            suggested_timeout: observer.times.suggest(),
            timed_calls: observer.times.count(),
            would_have: observer.would_have.each_ref().map(|it| it.load(Relaxed)),
        })
    }
}
