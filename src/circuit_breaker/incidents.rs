//! A breaker's history as people tell it: one entry for each outage, however many probes it had.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use super::{ChangeCause, CircuitState, Outage, machine::Machine};
use crate::support::Timestamp;

const KEPT: usize = 16;

/// A time in which a circuit was open, or was forced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Incident {
    /// `Open`, which covers its probes too, or `Closed` if it was held closed.
    pub state: CircuitState,
    /// Why it began.
    pub cause: ChangeCause,
    /// When it began, by the wall clock.
    pub since: SystemTime,
    /// How long it lasted, or has so far.
    pub lasted: Duration,
    /// How many probes failed in it.
    pub failed_probes: u32,
    /// Why it ended. `None` while it lasts.
    pub ended_by: Option<ChangeCause>,
}

#[derive(Debug, Default)]
pub(super) struct Incidents {
    /// Whether the circuit was open, and whether it was forced. An incident ends when either changes.
    last_seen: Option<(bool, bool)>,
    /// The incident that is going on, and when it began.
    current: Option<(Incident, Timestamp)>,
    /// Oldest first.
    past: VecDeque<Incident>,
}

impl Incidents {
    /// Must see the machine after each of its steps. `cause` is that of the step's transition.
    pub(super) fn follow(&mut self, now: Timestamp, machine: &Machine, cause: Option<ChangeCause>) {
        let is_open = machine.state() != CircuitState::Closed;
        let is_forced = machine.force().is_some();
        let before = self.last_seen.replace((is_open, is_forced));
        if before != self.last_seen {
            let cause = cause.filter(|_| !is_forced);
            let cause = cause.unwrap_or(ChangeCause::Forced);
            self.end(now, cause);
            // A breaker that is disabled from the start has had nothing happen to it.
            if is_open || (is_forced && before.is_some()) {
                self.begin(now, is_open, cause);
            }
        }
        if let Some((incident, _)) = self.current.as_mut().filter(|_| !is_forced) {
            incident.failed_probes = machine.failed_probes();
        }
    }

    fn begin(&mut self, now: Timestamp, is_open: bool, cause: ChangeCause) {
        let incident = Incident {
            state: match is_open {
                true => CircuitState::Open,
                false => CircuitState::Closed,
            },
            cause,
            since: SystemTime::now(),
            lasted: Duration::ZERO,
            failed_probes: 0,
            ended_by: None,
        };
        self.current = Some((incident, now));
    }

    fn end(&mut self, now: Timestamp, cause: ChangeCause) {
        if let Some(incident) = self.current(now) {
            if self.past.len() == KEPT {
                self.past.pop_front();
            }
            self.past.reserve_exact(KEPT - self.past.len());
            self.past.push_back(Incident {
                ended_by: Some(cause),
                ..incident
            });
        }
        self.current = None;
    }

    fn current(&self, now: Timestamp) -> Option<Incident> {
        self.current.map(|(incident, began)| Incident {
            lasted: (now - began).into(),
            ..incident
        })
    }

    pub(super) fn outage(&self, now: Timestamp) -> Option<Outage> {
        let incident = self.current(now)?;
        (incident.state == CircuitState::Open).then_some(Outage {
            since: incident.since,
            lasted: incident.lasted,
            cause: incident.cause,
            failed_probes: incident.failed_probes,
        })
    }

    pub(super) fn snapshot(&self, now: Timestamp) -> Vec<Incident> {
        self.past.iter().copied().chain(self.current(now)).collect()
    }
}
