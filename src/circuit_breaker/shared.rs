//! Lets threads share a [`Machine`], with no lock on the path of a healthy call.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::SystemTime,
};

use tokio::sync::{Notify, broadcast};

use super::{
    ChangeCause, Changes, CircuitSnapshot, CircuitState, StateChange,
    health::EndedCall,
    incidents::Incidents,
    machine::{Force, Generation, Machine, Transition},
    running::RunningCalls,
    uncounted::Uncounted,
};
use crate::{
    context::Report,
    error::Error,
    judge::{ErrorKind, History, Lesson},
    settings::{Resolved, table},
    support::{
        AtomicNanos, Nanos, Timestamp,
        sync::{
            Mutex, MutexGuard,
            atomic::{AtomicI64, AtomicU64, Ordering},
            lock,
        },
    },
};

const RECENT_CHANGES: usize = 8;
/// How many changes a subscriber may fall behind by.
const SUBSCRIBER_BACKLOG: usize = 64;

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) name: Arc<str>,
    pub(super) running: RunningCalls,
    /// Its changes of state are not logged.
    pub(super) is_quiet: bool,
    /// Signalled when a call may be admitted sooner than was last said.
    pub(super) admits_sooner: Arc<Notify>,
    /// Zero is off.
    slow_call_duration: AtomicNanos,
    /// The machine's state and generation, as a [`Status`].
    status: AtomicU64,
    /// A success before this moment cannot open the circuit, so it only goes into `uncounted`.
    safe_until: AtomicI64,
    ignores_rejections_until: AtomicI64,
    uncounted: Uncounted,
    /// Only Hystrix's rules ask which calls are running.
    counts_running: std::sync::atomic::AtomicBool,
    /// Weak, so that subscribers to a registry learn when it has gone.
    registry: Weak<Changes>,
    locked: Mutex<Locked>,
}

#[derive(Debug)]
struct Locked {
    machine: Machine,
    /// What the newest probe has reported, if it has a queue or a body to wait for.
    probe: Option<(Generation, Report)>,
    recent_changes: VecDeque<StateChange>,
    incidents: Incidents,
    subscribers: Option<broadcast::Sender<StateChange>>,
}

/// The low two bits hold the circuit's state. The rest are the newest generation.
struct Status(u64);

impl Status {
    #[inline]
    fn new(state: CircuitState, generation: Generation) -> Self {
        Self(generation.0 << 2 | state as u64)
    }

    #[inline]
    fn state(&self) -> CircuitState {
        match self.0 & 0b11 {
            0 => CircuitState::Closed,
            1 => CircuitState::Open,
            _ => CircuitState::HalfOpen,
        }
    }

    #[inline]
    fn generation(&self) -> Generation {
        Generation(self.0 >> 2)
    }
}

impl Shared {
    pub(super) fn new(name: Arc<str>, settings: &Resolved, registry: Weak<Changes>) -> Self {
        let now = Timestamp::now();
        let machine = Machine::new(now, settings.into());
        let shared = Self {
            name,
            slow_call_duration: AtomicNanos::new(settings.get(&table::SLOW_CALL_DURATION)),
            admits_sooner: Arc::default(),
            status: AtomicU64::new(0),
            safe_until: AtomicI64::new(Timestamp::LONG_AGO.0),
            ignores_rejections_until: AtomicI64::new(Timestamp::LONG_AGO.0),
            uncounted: Uncounted::new(now),
            counts_running: true.into(),
            registry,
            is_quiet: false,
            running: RunningCalls::new(now),
            locked: Mutex::new(Locked {
                machine,
                probe: None,
                recent_changes: VecDeque::new(),
                incidents: Incidents::default(),
                subscribers: None,
            }),
        };
        shared.step(now, |_| ());
        shared
    }

    #[inline]
    fn status(&self) -> Status {
        Status(self.status.load(Ordering::Acquire))
    }

    pub(super) fn state(&self) -> CircuitState {
        self.status().state()
    }

    #[inline(always)]
    pub(super) fn admit(&self, now: impl FnOnce() -> Timestamp) -> Result<Generation, Error> {
        let status = self.status();
        match status.state() {
            CircuitState::Closed => Ok(status.generation()),
            _ => self.admit_probe(now()),
        }
    }

    #[cold]
    fn admit_probe(&self, now: Timestamp) -> Result<Generation, Error> {
        let (mut locked, admitted_from) = self.catch_up(now);
        let Locked { machine, probe, .. } = &mut *locked;
        if let Some((generation, report)) = probe
            && (report.transfer()).is_some_and(|it| it.waiting_for_caller_since().is_some())
        {
            machine.make_room_beside(*generation);
        }
        match machine.admit(now) {
            Ok(generation) => {
                self.publish(now, locked, admitted_from);
                Ok(generation)
            }
            // An outage must be cheap, and a refusal changes nothing that is published.
            Err(reason) => {
                drop(locked);
                Err(Error::refusal(ErrorKind::ShortCircuited, reason))
            }
        }
    }

    /// Whether a call that a full bulkhead refuses `now` would change nothing, and so needs no lock.
    #[inline]
    pub(super) fn ignores_rejection(&self, now: Timestamp) -> bool {
        now.0 < self.ignores_rejections_until.load(Ordering::Relaxed)
    }

    /// Keeps what a probe reports, so that one that waits for its caller holds up no other.
    #[cold]
    pub(super) fn follow_if_probe(&self, generation: Generation, report: &Report) {
        if self.status().0 == Status::new(CircuitState::HalfOpen, generation).0 {
            lock(&self.locked).probe = Some((generation, report.clone()));
        }
    }

    #[inline]
    pub(super) fn times_slow_calls(&self) -> bool {
        self.slow_call_duration.get() > Nanos::ZERO
    }

    #[inline]
    pub(super) fn counts_running(&self) -> bool {
        self.counts_running.load(Ordering::Relaxed)
    }

    /// Records a success with no lock. Returns `false` if it must go through [`Self::record`].
    #[inline(always)]
    pub(super) fn record_quick_success(
        &self,
        now: Timestamp,
        generation: Generation,
        had: Nanos,
    ) -> bool {
        let safe_until = || Timestamp(self.safe_until.load(Ordering::Acquire));
        let is_current = || self.status().0 == Status::new(CircuitState::Closed, generation).0;
        let (was_safe_until, slow_call) = (safe_until(), self.slow_call_duration.get());
        if now >= was_safe_until || !is_current() || (slow_call > Nanos::ZERO && had >= slow_call) {
            return false;
        }
        self.uncounted.add(now, had);
        // An error that ended meanwhile either saw this success or has moved `safe_until` back.
        if safe_until() < was_safe_until || !is_current() {
            self.open_if_unhealthy();
        }
        true
    }

    #[cold]
    fn open_if_unhealthy(&self) {
        let now = Timestamp::now();
        self.step(now, |locked| {
            locked.machine.open_if_unhealthy(now, &self.running)
        });
    }

    /// Gives the generation that is valid afterwards, unless `generation` was out of date.
    pub(super) fn record(
        &self,
        now: Timestamp,
        generation: Generation,
        outcome: EndedCall,
    ) -> Option<Generation> {
        self.step(now, |Locked { machine, .. }| {
            let was_valid = machine.is_valid(generation);
            machine.record(now, generation, outcome, &self.running);
            match machine.state() {
                _ if machine.is_adaptive() => Some(machine.generation()),
                _ if !was_valid => None,
                CircuitState::Closed => Some(machine.generation()),
                CircuitState::HalfOpen => Some(generation),
                CircuitState::Open => None,
            }
        })
    }

    /// `head` is the generation and the time with which the stream began.
    pub(super) fn end_stream(&self, head: (Generation, Timestamp), lesson: Lesson) {
        let now = Timestamp::now();
        self.step(now, |it| {
            it.machine.end_stream(now, head, lesson, &self.running)
        });
    }

    /// Work that `began` then has succeeded after its call had timed out.
    pub(super) fn record_late_success(&self, began: Timestamp) {
        let now = Timestamp::now();
        self.step(now, |it| it.machine.record_sign_of_life(now, began));
    }

    pub(super) fn reset(&self) {
        let now = Timestamp::now();
        self.step(now, |it| it.machine.reset(now));
    }

    pub(super) fn configure(&self, settings: &Resolved) {
        let now = Timestamp::now();
        self.slow_call_duration
            .set(settings.get(&table::SLOW_CALL_DURATION));
        self.step(now, |locked| locked.machine.configure(now, settings.into()));
    }

    pub(super) fn force(&self, force: Option<Force>) {
        let now = Timestamp::now();
        self.step(now, |locked| locked.machine.force_by_hand(now, force));
    }

    pub(super) fn admits_from(&self) -> Timestamp {
        lock(&self.locked).machine.admits_from()
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<StateChange> {
        lock(&self.locked)
            .subscribers
            .get_or_insert_with(|| broadcast::Sender::new(SUBSCRIBER_BACKLOG))
            .subscribe()
    }

    pub(super) fn is_watched_or_forced_by_hand(&self) -> bool {
        let locked = lock(&self.locked);
        let subscribers = locked.subscribers.as_ref();
        locked.machine.forced_by_hand.is_some()
            || subscribers.is_some_and(|sender| sender.receiver_count() > 0)
    }

    pub(super) fn history(&self) -> History {
        self.step(Timestamp::now(), |locked| locked.machine.health.history())
    }

    pub(super) fn snapshot(&self) -> CircuitSnapshot {
        let now = Timestamp::now();
        self.step(
            now,
            |Locked {
                 machine,
                 recent_changes,
                 incidents,
                 ..
             }| {
                let (state, forced, counts) = (
                    machine.state(),
                    machine.force().is_some(),
                    machine.health.counts(),
                );
                CircuitSnapshot {
                    state,
                    forced,
                    calls: counts.calls(),
                    errors: counts.errors,
                    slow_calls: counts.slow,
                    consecutive_failures: machine.health.consecutive_failures,
                    request_volume_threshold: machine.health.rules.volume,
                    successful_probes: machine.successful_probes(),
                    next_probe_in: (state != CircuitState::Closed && !forced)
                        .then(|| machine.admits_in(now).into()),
                    is_adaptive: machine.is_adaptive(),
                    outage: incidents.outage(now),
                    incidents: incidents.snapshot(now),
                    recent_changes: recent_changes.iter().cloned().collect(),
                }
            },
        )
    }

    /// Brings the machine up to date, runs `step` on it, and publishes what came of that.
    fn step<R>(&self, now: Timestamp, step: impl FnOnce(&mut Locked) -> R) -> R {
        let (mut locked, admitted_from) = self.catch_up(now);
        let result = step(&mut locked);
        self.publish(now, locked, admitted_from);
        result
    }

    /// Also gives the moment from which the machine would have admitted a call.
    fn catch_up(&self, now: Timestamp) -> (MutexGuard<'_, Locked>, Timestamp) {
        let mut locked = lock(&self.locked);
        let admitted_from = locked.machine.admits_from();
        if locked.machine.state() == CircuitState::Closed {
            self.safe_until
                .store(Timestamp::LONG_AGO.0, Ordering::Relaxed);
            let (successes, slowest) = self.uncounted.take();
            locked.machine.add_successes(successes, slowest);
        }
        locked.machine.health.advance(now);
        (locked, admitted_from)
    }

    fn publish(
        &self,
        now: Timestamp,
        mut locked: MutexGuard<'_, Locked>,
        admitted_from: Timestamp,
    ) {
        let machine = &mut locked.machine;
        let admits_sooner = machine.admits_from() < admitted_from;
        let transition = machine.take_transition();
        if transition.is_some() {
            // Successes that raced with the last change of state decide nothing.
            self.uncounted.take();
        }
        self.status.store(
            Status::new(machine.state(), machine.generation()).0,
            Ordering::Release,
        );
        (self.counts_running).store(!machine.is_adaptive(), Ordering::Relaxed);
        self.uncounted.note_newest(machine.newest_success());
        (self.ignores_rejections_until)
            .store(machine.ignores_rejections_until().0, Ordering::Relaxed);
        if machine.state() == CircuitState::Closed {
            self.safe_until.store(
                machine.health.safe_until(!machine.is_adaptive()).0,
                Ordering::Release,
            );
        }
        let Locked {
            machine, incidents, ..
        } = &mut *locked;
        incidents.follow(now, machine, transition.as_ref().map(|it| it.cause));
        let change = transition.map(|transition| self.announce(&mut locked, transition));
        drop(locked);

        if admits_sooner {
            self.admits_sooner.notify_waiters();
        }
        change.filter(|_| !self.is_quiet).inspect(log);
    }

    /// Runs under the lock, so that subscribers get changes in order.
    fn announce(
        &self,
        locked: &mut Locked,
        Transition { from, to, cause }: Transition,
    ) -> StateChange {
        let change = StateChange {
            name: self.name.clone(),
            from,
            to,
            cause,
            at: SystemTime::now(),
        };
        if let Some(registry) = self.registry.upgrade() {
            registry.send(&change);
        }
        if locked.recent_changes.len() == RECENT_CHANGES {
            locked.recent_changes.pop_front();
        }
        locked.recent_changes.push_back(change.clone());
        if let Some(subscribers) = &locked.subscribers {
            // It fails only when all have left.
            let _ = subscribers.send(change.clone());
        }
        change
    }
}

fn log(
    StateChange {
        name,
        from,
        to,
        cause,
        ..
    }: &StateChange,
) {
    let breaker = &**name;
    if matches!(cause, ChangeCause::Probing | ChangeCause::ProbeFailed) {
        // These repeat for as long as an outage lasts.
        tracing::debug!(target: "tower_hystrix::circuit_breaker", ?breaker, %from, %to, %cause, "circuit changed state");
    } else if *to == CircuitState::Open {
        tracing::warn!(target: "tower_hystrix::circuit_breaker", ?breaker, %from, %to, %cause, "circuit changed state");
    } else {
        tracing::info!(target: "tower_hystrix::circuit_breaker", ?breaker, %from, %to, %cause, "circuit changed state");
    }
}
