//! An allowance and the calls that wait for it, under one lock.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Poll, Waker},
};

use super::{
    allowance::{Allowance, Departure, Fate, Obstacle},
    snapshot::SharingSnapshot,
    window::RateWindow,
};
use crate::{
    error::{Error, Knob, Reason},
    judge::ErrorKind,
    settings::{Resolved, table},
    support::{Nanos, Timestamp, sync::lock},
    waiting_room::{Caller, Claim, Precedence, Queue, Stay, Tasks, Terms, Ticket, Turn},
};

/// The most calls that wait, besides patient ones.
const MAX_WAITERS: usize = 10_000;

#[derive(Debug)]
pub(crate) struct Limiter {
    /// While the limiter is not active, a call that is not patient passes with no lock.
    is_active: AtomicBool,
    finds_quota: AtomicBool,
    knob: Knob,
    /// Made when it is first needed, since most commands never need it.
    state: Mutex<Option<Box<LimiterState>>>,
}

#[derive(Debug, Default)]
struct LimiterState {
    allowance: Allowance,
    waiters: Tasks,
    precedence: Precedence,
    /// The waiter whose turn is next, and when that is. The limiter has no timer of its own, so it
    /// relies on this waiter to wake then.
    next_turn: Option<(Ticket, Timestamp)>,
    refused_by_rate: u64,
    refused_by_quota: u64,
}

impl Limiter {
    /// Makes a limiter that admits every call until it is configured.
    pub(crate) fn of_command() -> Self {
        Self {
            is_active: AtomicBool::new(false),
            finds_quota: AtomicBool::new(false),
            knob: Knob::Setting(&table::RATE_CALLS),
            state: Mutex::default(),
        }
    }

    pub(super) fn bare(calls: usize, period: Nanos) -> Self {
        let limiter = Self {
            knob: Knob::Code("RateLimitLayer::new"),
            ..Self::of_command()
        };
        let window = Some(RateWindow::new(calls, period));
        limiter.change(|state, _| state.allowance.window = window);
        limiter
    }

    /// Calls that were sent under the old rate count toward the new one.
    pub(crate) fn configure(&self, settings: &Resolved) {
        let rate = (settings.rate_limit()).map(|(calls, period)| (calls, Nanos::from(period)));
        let finds_quota = settings.get(&table::ADAPTIVE_RATE);
        self.finds_quota.store(finds_quota, Relaxed);
        if rate.is_none() && !self.is_active() {
            return;
        }
        self.change(|LimiterState { allowance, .. }, _| {
            match (&mut allowance.window, rate) {
                (Some(window), Some((calls, period))) => window.resize(calls, period),
                _ => allowance.window = rate.map(|(calls, period)| RateWindow::new(calls, period)),
            }
            if !finds_quota {
                allowance.pacer.sleep();
            }
        });
    }

    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.is_active.load(Relaxed)
    }

    pub(super) fn finds_quota(&self) -> bool {
        self.finds_quota.load(Relaxed)
    }

    /// Whether a new limiter would admit calls that this one holds back.
    pub(crate) fn remembers(&self, now: Timestamp) -> bool {
        let remembers = |state: &mut Box<LimiterState>| state.allowance.remembers(now);
        self.is_active() && lock(&self.state).as_mut().is_some_and(remembers)
    }

    /// The figures that the limiter knows. Its `waiting` counts only the calls that wait here.
    pub(crate) fn figures(&self) -> SharingSnapshot {
        let Some(state) = &*lock(&self.state) else {
            return SharingSnapshot::default();
        };
        SharingSnapshot {
            waiting: state.waiters.room.len(),
            rate_limit: (state.allowance.window.as_ref()).map(|it| (it.calls, it.period.into())),
            quota: state.allowance.pacer.search.quota(),
            refused_by_rate_limit: state.refused_by_rate,
            refused_by_quota: state.refused_by_quota,
            ..SharingSnapshot::default()
        }
    }

    /// Makes a change, and then serves the waiters whom it lets go.
    fn change<R>(&self, change: impl FnOnce(&mut LimiterState, Timestamp) -> R) -> R {
        let mut guard = lock(&self.state);
        // The clock is read under the lock, so that the allowance never sees time go back.
        let (state, now) = (guard.get_or_insert_default(), Timestamp::now());
        let result = change(state, now);
        state.serve(now);
        self.is_active.store(state.allowance.is_active(), Relaxed);
        let wakers = state.waiters.take_wakers();
        drop(guard);
        wakers.into_iter().for_each(Waker::wake);
        result
    }

    /// Admits `caller`, or gives it a place to wait.
    pub(super) fn arrive(&self, caller: Caller) -> Result<Option<Stay>, Error> {
        self.change(|state, now| {
            let (claim, room) = (caller.claim(), &state.waiters.room);
            state.precedence.note(caller.priority);
            let ahead = room.len() - if claim.is_patient { 0 } else { room.patient() };
            let (opens_at, obstacle) = state.allowance.opens_at(now, claim);
            if ahead == 0 && opens_at <= now {
                state.allowance.admit(now, claim);
                return Ok(None);
            }
            let stay = state.enter(now, caller, opens_at, obstacle).map(Some);
            stay.ok_or_else(|| state.refuse(now, claim, self.knob))
        })
    }

    /// While the wait goes on, also gives the time at which to ask again.
    pub(super) fn poll_turn(
        &self,
        stay: Stay,
        waker: &Waker,
    ) -> (Poll<Result<(), Error>>, Timestamp) {
        self.change(|state, now| {
            state.serve(now);
            let turn = match now >= stay.until {
                true => Poll::Ready(state.waiters.leave(stay.ticket)),
                false => state.waiters.poll(stay.ticket, waker),
            };
            let claim = stay.ticket.claim();
            let admission = turn.map(|turn| match (turn, state.allowance.opens_at(now, claim)) {
                (Turn::Go(_), _) => Ok(()),
                // Only other patient calls held this one back. It goes on, so that it gets its
                // error from whatever is holding them.
                (_, (_, Obstacle::OtherPatientCalls)) if claim.is_patient && now >= stay.until => {
                    state.allowance.admit(now, claim);
                    Ok(())
                }
                _ => Err(state.refuse(now, claim, self.knob)),
            });
            let own_turn = state.next_turn.filter(|&(it, _)| it == stay.ticket);
            let ask_at = own_turn.map_or(stay.until, |(_, at)| at.min(stay.until));
            (admission, ask_at)
        })
    }

    pub(super) fn leave(&self, ticket: Ticket) {
        self.change(|state, _| {
            if let Turn::Go(_) = state.waiters.leave(ticket) {
                state.allowance.give_back(ticket.claim());
            }
        });
    }

    pub(super) fn give_back(&self, claim: Claim) {
        self.change(|state, _| state.allowance.give_back(claim));
    }

    pub(super) fn send(&self, claim: Claim) -> Departure {
        self.change(|state, now| state.allowance.send(now, claim))
    }

    /// Whether a call may make a further attempt, which then counts as sent. It never waits.
    pub(crate) fn send_again(&self) -> bool {
        !self.is_active() || self.change(|state, now| state.allowance.send_again(now))
    }

    pub(super) fn record(&self, call: Departure, fate: Fate) {
        self.change(|state, now| state.allowance.record(now, call, fate));
    }
}

impl LimiterState {
    /// A stated rate refuses at once, as a fixed limit does, unless the call has precedence.
    fn enter(
        &mut self,
        now: Timestamp,
        caller: Caller,
        opens_at: Timestamp,
        obstacle: Obstacle,
    ) -> Option<Stay> {
        let is_paced = self.allowance.pacer.is_awake() && obstacle != Obstacle::StatedRate;
        let has_rivals = self.waiters.room.patient() > 0;
        let may_wait = is_paced
            || has_rivals
            || caller.is_patient()
            || self.precedence.places_for(caller.priority, 1) > 0;
        let half = caller.time_left.finite().map(|left| left / 2);
        let terms = Terms {
            queue: match half {
                // The pacer's trial cut may soon be undone, so it should delay calls and not fail them.
                Some(half) if self.allowance.pacer.search.is_testing() => Queue::Fixed {
                    max_wait: half + half / 2,
                },
                _ => Queue::Measured { has_evidence: true },
            },
            places: MAX_WAITERS,
            extra_places: 0,
            // Half of the call's time remains for a permit and for its work.
            needed: half.unwrap_or_default(),
        };
        let stay = may_wait.then(|| self.waiters.enter(now, caller, terms))??;
        if obstacle == Obstacle::StatedRate && opens_at > stay.until && !caller.is_patient() {
            self.waiters.leave(stay.ticket);
            return None;
        }
        Some(stay)
    }

    /// Admits the waiters whose time has come, and wakes the next one if its turn has moved closer.
    fn serve(&mut self, now: Timestamp) {
        let (allowance, mut next) = (&mut self.allowance, None);
        self.waiters.serve_each(now, Nanos::ZERO, |ticket| {
            let (opens_at, _) = allowance.opens_at(now, ticket.claim());
            next = (opens_at > now).then_some((ticket, opens_at));
            next.is_none().then(|| {
                allowance.admit(now, ticket.claim());
                1
            })
        });
        let before = std::mem::replace(&mut self.next_turn, next);
        if let Some((ticket, at)) = next
            && at != Timestamp::NEVER
            && before.is_none_or(|(same, later)| same != ticket || at < later)
        {
            self.waiters.nudge(ticket);
        }
    }

    fn refuse(&mut self, now: Timestamp, claim: Claim, knob: Knob) -> Error {
        let (opens_at, obstacle) = self.allowance.opens_at(now, claim);
        let Allowance { window, pacer, .. } = &self.allowance;
        let reason = match window {
            _ if obstacle == Obstacle::OtherPatientCalls && claim.is_patient => {
                return Error::refusal(ErrorKind::SemaphoreRejected, Reason::NoPlaceToWait);
            }
            Some(RateWindow { calls, period, .. }) if obstacle != Obstacle::Quota => {
                self.refused_by_rate += 1;
                let (calls, period) = (*calls, (*period).into());
                Reason::OverRate {
                    calls,
                    period,
                    knob,
                }
            }
            _ => {
                self.refused_by_quota += 1;
                let rate = pacer.search.quota();
                Reason::OverQuota { rate }
            }
        };
        Error::refusal(ErrorKind::RateLimited, reason).with_retry_after((opens_at - now).into())
    }
}
