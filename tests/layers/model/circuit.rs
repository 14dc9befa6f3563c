//! What the breaker should do, from a plain list of the calls. Times are in milliseconds.

use CircuitState::{Closed, HalfOpen, Open};
use tower_hystrix::CircuitState;

use super::reference::Settings;

const BUCKETS: u64 = 20;
const TICK: u64 = 250;

#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub(super) deadline: u64,
    pub(super) timeout: u64,
    /// How far a fallback has brought the deadline forward.
    pub(super) reserved: u64,
}

impl Limit {
    /// Whether `now` is in the last tenth of the time from `since`, and in the last 10 ms.
    pub(super) fn is_near(self, since: u64, now: u64) -> bool {
        self.deadline.saturating_sub(now) * 10 <= self.deadline.saturating_sub(since).min(100)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Times {
    pub(super) started: u64,
    pub(super) own: Option<u64>,
    pub(super) callers: Option<Limit>,
}

/// With the time that the call had, where that matters.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Counted {
    Success(u64),
    Failure,
    Timeout,
    /// The time that it had, or 0 if it was given up early.
    Overdue(u64),
    Rejection,
}

pub(super) struct Circuit {
    pub(super) state: CircuitState,
    forced: Option<CircuitState>,
    /// How many changes of state there have been.
    pub(super) changes: u32,
    changed_at: u64,
    /// When the buckets began, and each counted call's end.
    closed_at: u64,
    counted: Vec<(u64, Counted)>,
    longest_overdue: u64,
    last_error_started: Option<u64>,
    /// The request and start of each admitted call, and of the newest probe, while it runs.
    running: Vec<(usize, u64)>,
    probe: Option<(usize, u64)>,
}

impl Circuit {
    pub(super) fn new() -> Self {
        Self {
            state: Closed,
            forced: None,
            changes: 0,
            changed_at: 0,
            closed_at: 0,
            counted: Vec::new(),
            longest_overdue: 0,
            last_error_started: None,
            running: Vec::new(),
            probe: None,
        }
    }

    fn enter(&mut self, now: u64, state: CircuitState) {
        (self.state, self.changes, self.changed_at, self.probe) =
            (state, self.changes + 1, now, None);
        if state == Closed {
            (self.closed_at, self.counted, self.last_error_started) = (now, Vec::new(), None);
        }
    }

    pub(super) fn force(&mut self, now: u64, forced: Option<CircuitState>) {
        let released = (self.forced == Some(Open)).then_some(Closed);
        if let Some(state) = forced.or(released).filter(|&state| state != self.state) {
            self.enter(now, state);
        }
        self.forced = forced;
    }

    pub(super) fn admit(&mut self, now: u64, settings: Settings, request: usize) -> bool {
        if self.state != Closed {
            let probe_began = self.probe.map(|(_, since)| since);
            let since = if self.state == Open {
                Some(self.changed_at)
            } else {
                probe_began
            };
            if self.forced.is_some() || since.is_some_and(|since| now < since + settings.sleep) {
                return false;
            }
            if self.state == Open {
                self.enter(now, HalfOpen);
            }
            self.probe = Some((request, now));
        }
        self.running.push((request, now));
        true
    }

    pub(super) fn finish(&mut self, request: usize) {
        self.running.retain(|&(other, _)| other != request);
    }

    fn bucket(&self, time: u64, settings: Settings) -> u64 {
        (time - self.closed_at) / (settings.window / BUCKETS)
    }

    fn count(&self, now: u64, settings: Settings, matches: fn(Counted) -> bool) -> u64 {
        let is_recent = |time| self.bucket(now, settings) - self.bucket(time, settings) < BUCKETS;
        let counted = self.counted.iter();
        counted
            .filter(|&&(time, it)| is_recent(time) && matches(it))
            .count() as u64
    }

    pub(super) fn health(&self, now: u64, settings: Settings) -> (u64, u64) {
        let errors = self.count(now, settings, |it| !matches!(it, Counted::Success(_)));
        (self.count(now, settings, |_| true), errors)
    }

    /// What a call with no answer counts as.
    pub(super) fn judge_silence(
        &self,
        now: u64,
        settings: Settings,
        times: Times,
    ) -> Option<Counted> {
        let had = now - times.started;
        if times
            .callers
            .is_some_and(|it| now > it.deadline + it.reserved + 20)
        {
            return None;
        }
        if times.own.is_some_and(|own| had * 100 >= own * 99) {
            return Some(Counted::Timeout);
        }
        let successes = self.counted.iter().filter_map(|&(time, it)| match it {
            Counted::Success(took) => Some((self.bucket(time, settings), took)),
            _ => None,
        });
        let last = successes.clone().next_back().map(|(bucket, _)| bucket);
        let in_window = |bucket| self.bucket(now, settings) - bucket < BUCKETS;
        let recent = successes.filter(|&(bucket, _)| in_window(bucket) || Some(bucket) == last);
        let slowest = recent.map(|(_, took)| took).max();
        let timeout = times.own.or(times.callers.map(|it| it.timeout));
        let is_long = had * 2 >= timeout.unwrap_or(1000).min(1000);
        let is_overdue = slowest.is_some_and(|took| had >= (2 * took).max(50))
            || (!last.is_some_and(in_window) && is_long);
        is_overdue.then_some(Counted::Overdue(if is_long { had } else { 0 }))
    }

    /// How many recent calls began by the tick of `moment`, and still run.
    fn begun_by(&self, moment: u64, now: u64) -> u64 {
        let ticks = (now / TICK).saturating_sub(32)..=moment / TICK;
        self.running
            .iter()
            .filter(|(_, started)| ticks.contains(&(started / TICK)))
            .count() as u64
    }

    pub(super) fn record(
        &mut self,
        now: u64,
        settings: Settings,
        request: usize,
        started: u64,
        counted: Option<Counted>,
    ) {
        self.probe.take_if(|(probe, _)| *probe == request);
        let Some(counted) = counted else { return };
        match (self.state, counted) {
            (HalfOpen, Counted::Rejection | Counted::Overdue(0)) => {}
            (HalfOpen, Counted::Success(_)) => {
                self.enter(now, Closed);
                self.counted.push((now, counted));
            }
            (HalfOpen, _) => self.enter(now, Open),
            _ => {
                if self.add(now, settings, started, counted) && self.is_unhealthy(now, settings) {
                    self.enter(now, Open);
                }
            }
        }
    }

    fn add(&mut self, now: u64, settings: Settings, started: u64, counted: Counted) -> bool {
        let overdue = self.count(now, settings, |it| matches!(it, Counted::Overdue(_)));
        match counted {
            Counted::Rejection => {
                let all_hang = self.count(now, settings, |it| it == Counted::Timeout) > 0
                    || (overdue >= self.begun_by(now, now).max(1) && self.undecided(now) == 0);
                if !all_hang
                    || self.count(now, settings, |it| matches!(it, Counted::Success(_))) > 0
                {
                    return false;
                }
            }
            Counted::Success(took) if (2 * took).max(50) > self.longest_overdue => {
                self.counted
                    .retain(|(_, it)| !matches!(it, Counted::Overdue(_)));
            }
            Counted::Overdue(had) => {
                self.longest_overdue = had.max(if overdue == 0 {
                    0
                } else {
                    self.longest_overdue
                });
                self.last_error_started = Some(started);
            }
            Counted::Failure => self.last_error_started = Some(started),
            Counted::Success(_) | Counted::Timeout => {}
        }
        self.counted.push((now, counted));
        true
    }

    fn undecided(&self, now: u64) -> u64 {
        self.last_error_started
            .map_or(0, |it| self.begun_by(it, now))
    }

    fn is_unhealthy(&self, now: u64, settings: Settings) -> bool {
        let (mut calls, mut errors) = self.health(now, settings);
        let undecided = self.undecided(now);
        if undecided > 0 && self.count(now, settings, |it| it == Counted::Timeout) == 0 {
            let overdue = self.count(now, settings, |it| matches!(it, Counted::Overdue(_)));
            (calls, errors) = (calls - overdue, errors - overdue);
        }
        let is_high =
            errors > 0 && errors * 100 >= (calls + undecided) * u64::from(settings.percentage);
        self.forced.is_none() && calls >= settings.volume.into() && is_high
    }
}
