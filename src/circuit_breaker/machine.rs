//! The breaker's states and transitions. The machine is handed the time, and takes no locks.

use super::{
    ChangeCause, CircuitState,
    health::{EndedCall, Health, HealthRules},
    probes::Probes,
    running::RunningCalls,
    silence::{MissingSuccesses, Successes},
};
use crate::{
    error::Reason,
    judge::Lesson,
    settings::{Resolved, table},
    support::{Nanos, Timestamp},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Force {
    Open,
    Closed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BreakerSettings {
    /// `MissingSuccesses` and `Probes` decide, in place of `rules` and the sleep window.
    is_adaptive: bool,
    /// The command's timeout, which is the unit of the adaptive breaker's times.
    timeout: Nanos,
    rules: HealthRules,
    sleep_window: Nanos,
    max_sleep_window: Nanos,
    probes_to_close: u32,
    enabled: bool,
    force: Option<Force>,
}

impl From<&Resolved> for BreakerSettings {
    fn from(settings: &Resolved) -> Self {
        let open = settings.get(&table::FORCE_OPEN).then_some(Force::Open);
        let closed = settings.get(&table::FORCE_CLOSED).then_some(Force::Closed);
        Self {
            is_adaptive: settings.get(&table::ADAPTIVE_BREAKER),
            timeout: settings.get(&table::TIMEOUT).into(),
            rules: settings.into(),
            sleep_window: settings.get(&table::SLEEP_WINDOW).into(),
            max_sleep_window: settings.get(&table::MAX_SLEEP_WINDOW).into(),
            probes_to_close: settings.get(&table::PROBES_TO_CLOSE),
            enabled: settings.get(&table::BREAKER_ENABLED),
            force: open.or(closed),
        }
    }
}

/// Counts the breaker's changes of state and its probes. A call keeps the count at which it was
/// admitted, so that its result cannot be taken for that of a later state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Generation(pub(super) u64);

#[derive(Clone, Copy, Debug)]
enum Phase {
    Closed,
    Open {
        since: Timestamp,
    },
    HalfOpen {
        /// When the newest probe began, while it runs.
        probing_since: Option<Timestamp>,
        successes: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Transition {
    pub(super) from: CircuitState,
    pub(super) to: CircuitState,
    pub(super) cause: ChangeCause,
}

#[derive(Debug)]
pub(super) struct Machine {
    pub(super) health: Health,
    silence: MissingSuccesses,
    probes: Probes,
    settings: BreakerSettings,
    /// A force set through the handle outranks the settings, so that a reload does not undo it.
    pub(super) forced_by_hand: Option<Force>,
    phase: Phase,
    /// The newest generation, which rises with each change of state and with each probe.
    generation: u64,
    /// The first generation of this phase. Calls with an older one decide nothing.
    oldest_valid_generation: u64,
    tripped_by: ChangeCause,
    backoff: Backoff,
    transition: Option<Transition>,
}

/// How far the sleep window has grown.
#[derive(Clone, Copy, Debug, Default)]
struct Backoff {
    failed_probes: u32,
    /// From 0 to 1: shortens the grown window by up to a quarter, so that clients probe apart.
    jitter: f64,
}

impl Machine {
    pub(super) fn new(now: Timestamp, settings: BreakerSettings) -> Self {
        let mut machine = Self {
            health: Health::new(now, settings.rules),
            silence: MissingSuccesses::new(now, settings.timeout),
            probes: Probes::new(now, settings.timeout, settings.timeout),
            settings,
            forced_by_hand: None,
            phase: Phase::Closed,
            generation: 0,
            oldest_valid_generation: 0,
            tripped_by: ChangeCause::ErrorRate,
            backoff: Backoff::default(),
            transition: None,
        };
        machine.obey_force(now, None);
        machine
    }

    pub(super) fn state(&self) -> CircuitState {
        match self.phase {
            Phase::Closed => CircuitState::Closed,
            Phase::Open { .. } => CircuitState::Open,
            Phase::HalfOpen { .. } => CircuitState::HalfOpen,
        }
    }

    pub(super) fn generation(&self) -> Generation {
        Generation(self.generation)
    }

    pub(super) fn force(&self) -> Option<Force> {
        if self.settings.enabled {
            self.forced_by_hand.or(self.settings.force)
        } else {
            Some(Force::Closed)
        }
    }

    pub(super) fn is_adaptive(&self) -> bool {
        self.settings.is_adaptive
    }

    pub(super) fn failed_probes(&self) -> u32 {
        self.backoff.failed_probes
    }

    pub(super) fn successful_probes(&self) -> u32 {
        match self.phase {
            Phase::HalfOpen { successes, .. } => successes,
            _ => 0,
        }
    }

    /// The change of state that the last step made. No step makes two.
    pub(super) fn take_transition(&mut self) -> Option<Transition> {
        self.transition.take()
    }

    pub(super) fn configure(&mut self, now: Timestamp, settings: BreakerSettings) {
        let before = self.force();
        (self.settings, self.silence.timeout) = (settings, settings.timeout);
        self.health.set_rules(now, settings.rules);
        self.obey_force(now, before);
    }

    pub(super) fn force_by_hand(&mut self, now: Timestamp, force: Option<Force>) {
        let before = self.force();
        self.forced_by_hand = force;
        self.obey_force(now, before);
    }

    /// Forgets all that the breaker has counted and learned. A force stays.
    pub(super) fn reset(&mut self, now: Timestamp) {
        self.silence = MissingSuccesses::new(now, self.settings.timeout);
        self.health = Health::new(now, self.settings.rules);
        if self.force().is_none() && self.state() != CircuitState::Closed {
            self.close(now, ChangeCause::Forced);
        }
    }

    /// Enters the state that the force calls for. `before` is the force before the change.
    fn obey_force(&mut self, now: Timestamp, before: Option<Force>) {
        match (self.force(), self.phase) {
            (Some(Force::Open), Phase::Open { .. }) | (Some(Force::Closed), Phase::Closed) => {}
            (Some(Force::Open), _) => self.enter(Phase::Open { since: now }, ChangeCause::Forced),
            (Some(Force::Closed), _) => self.close(now, ChangeCause::Forced),
            (None, _) if before == Some(Force::Open) => self.close(now, ChangeCause::Forced),
            (None, _) => {}
        }
    }

    /// When the next call can be admitted.
    pub(super) fn admits_from(&self) -> Timestamp {
        match self.phase {
            _ if self.force() == Some(Force::Open) => Timestamp::NEVER,
            Phase::Closed
            | Phase::HalfOpen {
                probing_since: None,
                ..
            } => Timestamp::LONG_AGO,
            Phase::Open { .. } if self.is_adaptive() => self.probes.due(),
            Phase::Open { since }
            | Phase::HalfOpen {
                probing_since: Some(since),
                ..
            } => since + self.sleep_window(),
        }
    }

    /// How long until a call is likely to be admitted.
    pub(super) fn admits_in(&self, now: Timestamp) -> Nanos {
        match self.is_probing_adaptively() {
            true => self.probes.expected_in(now),
            false => self.admits_from() - now,
        }
    }

    fn is_probing_adaptively(&self) -> bool {
        self.is_adaptive() && self.state() == CircuitState::Open && self.force().is_none()
    }

    fn sleep_window(&self) -> Nanos {
        let (shortest, longest) = (self.settings.sleep_window, self.settings.max_sleep_window);
        let doublings = self.backoff.failed_probes.min(62);
        let grown = shortest.0.saturating_mul(1 << doublings).min(longest.0);
        let jitter = (grown as f64 * self.backoff.jitter / 4.0) as i64;
        shortest.max(Nanos(grown - jitter))
    }

    pub(super) fn admit(&mut self, now: Timestamp) -> Result<Generation, Reason> {
        self.count_surviving_stream(now);
        if self.is_probing_adaptively() {
            return match self.probes.admit(now) {
                true => Ok(self.generation()),
                false => Err(self.refusal(now)),
            };
        }
        if now < self.admits_from() {
            return Err(self.refusal(now));
        }
        match &mut self.phase {
            Phase::Closed => {}
            Phase::Open { .. } => {
                let half_open = Phase::HalfOpen {
                    probing_since: Some(now),
                    successes: 0,
                };
                self.enter(half_open, ChangeCause::Probing);
            }
            Phase::HalfOpen { probing_since, .. } => {
                *probing_since = Some(now);
                self.generation += 1;
            }
        }
        Ok(self.generation())
    }

    fn refusal(&self, now: Timestamp) -> Reason {
        if self.force() == Some(Force::Open) {
            let by_hand = self.forced_by_hand.is_some();
            return Reason::ForcedOpen { by_hand };
        }
        let rules = &self.settings.rules;
        let rule = match self.tripped_by {
            _ if self.is_adaptive() => None,
            ChangeCause::ConsecutiveFailures => {
                Some((&*table::CONSECUTIVE_FAILURES, rules.consecutive_failures))
            }
            ChangeCause::SlowCallRate => {
                Some((&*table::SLOW_CALL_PERCENTAGE, rules.slow_percentage))
            }
            _ => Some((&*table::ERROR_PERCENTAGE, rules.error_percentage)),
        };
        Reason::CircuitOpen {
            rule,
            probe_in: (self.state() == CircuitState::Open).then(|| self.admits_in(now).into()),
        }
    }

    /// Until when a call that a full bulkhead refuses is sure not to count.
    pub(super) fn ignores_rejections_until(&self) -> Timestamp {
        match self.phase {
            Phase::Closed => self.health.ignores_rejections_until(),
            // The refused call may be a probe, whose place must go to the next call.
            _ => Timestamp::LONG_AGO,
        }
    }

    /// Whether a call admitted with `generation` can still decide anything.
    pub(super) fn is_valid(&self, generation: Generation) -> bool {
        generation.0 >= self.oldest_valid_generation
    }

    /// Lets the next call be a probe too, if `generation` is the newest probe's.
    pub(super) fn make_room_beside(&mut self, generation: Generation) {
        if let Phase::HalfOpen { probing_since, .. } = &mut self.phase
            && generation.0 == self.generation
        {
            *probing_since = None;
        }
    }

    pub(super) fn record(
        &mut self,
        now: Timestamp,
        generation: Generation,
        call: EndedCall,
        running: &RunningCalls,
    ) {
        let EndedCall { lesson, had, .. } = call;
        let is_success = lesson == Lesson::Success
            && (!call.is_stream || !self.is_adaptive() || self.silence.trusts_head(now));
        if is_success && self.is_adaptive() {
            // Even a call from before the circuit opened shows that the dependency lives.
            self.record_sign_of_life(now, now - had);
        } else if !self.is_valid(generation) || self.force() == Some(Force::Open) {
            return;
        }
        self.make_room_beside(generation);
        if self.state() != CircuitState::Closed {
            // A stream's head proves nothing while streams have been failing after their heads.
            if is_success || lesson != Lesson::Success {
                self.record_probe(now, call);
            }
            return;
        }
        if self.is_adaptive() {
            self.count_surviving_stream(now);
            self.health.add(now, call, running);
            if lesson.is_error() && self.silence.add_failure(now, had) {
                self.open(now, ChangeCause::ConsecutiveFailures);
            }
        } else if self.health.add(now, call, running) {
            self.open_if_unhealthy(now, running);
        }
    }

    fn record_probe(&mut self, now: Timestamp, call: EndedCall) {
        let is_slow = !self.is_adaptive() && self.settings.rules.is_slow(call.had);
        if call.is_bad_request && self.is_adaptive() && self.probes.add_bad_request() {
            return self.close(now, ChangeCause::ProbeSucceeded);
        }
        match call.lesson {
            // If these failed the probe, impatient callers could keep the circuit open for all.
            Lesson::Nothing | Lesson::CutShort | Lesson::Full | Lesson::OverdueEarly => {}
            Lesson::Success if !is_slow => {
                if let Phase::HalfOpen { successes, .. } = &mut self.phase {
                    *successes += 1;
                    if *successes < self.settings.probes_to_close {
                        return;
                    }
                }
                self.close(now, ChangeCause::ProbeSucceeded);
                self.health.add_successes(1, call.had);
            }
            Lesson::Success | Lesson::Failure | Lesson::Timeout | Lesson::Overdue => {
                self.probes.record_failure();
                self.backoff = Backoff {
                    failed_probes: self.backoff.failed_probes.saturating_add(1),
                    jitter: fastrand::f64(),
                };
                if self.state() == CircuitState::HalfOpen {
                    self.enter(Phase::Open { since: now }, ChangeCause::ProbeFailed);
                }
            }
        }
    }

    pub(super) fn newest_success(&self) -> Timestamp {
        self.silence.newest_success()
    }

    pub(super) fn add_successes(&mut self, successes: Successes, slowest: Nanos) {
        self.health.add_successes(successes.count, slowest);
        if successes.count > 0 {
            self.silence.add_successes(successes);
        }
    }

    /// The dependency has done what a call that began at `began` asked, though perhaps too late.
    pub(super) fn record_sign_of_life(&mut self, now: Timestamp, began: Timestamp) {
        self.silence.add_success(began);
        if self.is_probing_adaptively() {
            self.close(now, ChangeCause::ProbeSucceeded);
        }
    }

    /// A stream may never end, so one that has outlived those that failed counts as a success.
    fn count_surviving_stream(&mut self, now: Timestamp) {
        if self.silence.has_survivor(now) {
            self.record_sign_of_life(now, now);
        }
    }

    /// A stream whose head came at `began` has ended. If it failed, that takes back its success.
    pub(super) fn end_stream(
        &mut self,
        now: Timestamp,
        (generation, began): (Generation, Timestamp),
        lesson: Lesson,
        running: &RunningCalls,
    ) {
        self.silence.forget_stream(began);
        if lesson == Lesson::Success {
            return self.record_sign_of_life(now, began);
        }
        if !lesson.is_error() || lesson == Lesson::OverdueEarly || !self.is_valid(generation) {
            return;
        }
        let call = EndedCall::untimed(Lesson::Failure);
        self.health.take_back_success();
        if !self.is_adaptive() {
            return self.record(now, generation, call, running);
        }
        self.count_surviving_stream(now);
        let is_too_long = self.silence.add_failed_stream(now, began);
        if self.state() != CircuitState::Closed {
            return self.record_probe(now, call);
        }
        self.health.add(now, call, running);
        if is_too_long {
            self.open(now, ChangeCause::ConsecutiveFailures);
        }
    }

    pub(super) fn open_if_unhealthy(&mut self, now: Timestamp, running: &RunningCalls) {
        if !self.is_adaptive()
            && let Some(cause) = self.health.broken_rule(now, running)
        {
            self.open(now, cause);
        }
    }

    fn open(&mut self, now: Timestamp, cause: ChangeCause) {
        if let (Phase::Closed, None) = (self.phase, self.force()) {
            self.tripped_by = cause;
            self.probes = Probes::new(now, self.silence.usual(), self.settings.timeout);
            self.enter(Phase::Open { since: now }, cause);
        }
    }

    fn close(&mut self, now: Timestamp, cause: ChangeCause) {
        self.health = Health::new(now, self.settings.rules);
        self.silence.end();
        self.backoff = Backoff::default();
        self.enter(Phase::Closed, cause);
    }

    fn enter(&mut self, phase: Phase, cause: ChangeCause) {
        let from = self.state();
        self.phase = phase;
        self.generation += 1;
        self.oldest_valid_generation = self.generation;
        self.transition = Some(Transition {
            from,
            to: self.state(),
            cause,
        });
    }
}
