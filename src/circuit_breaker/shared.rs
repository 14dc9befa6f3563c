//! Lets threads share a [`Machine`], with no lock on the path of a healthy call.

use std::{array, collections::VecDeque, sync::Arc, time::SystemTime};

use tokio::sync::{Notify, broadcast};

use super::{
    CircuitSnapshot, CircuitState, StateChange,
    health::Outcome,
    machine::{Force, Machine, Pass, Transition},
};
use crate::{
    Error, ErrorKind,
    settings::{Resolved, table},
    support::{
        AtomicNanos, STRIPES, Timestamp,
        sync::{
            Mutex,
            atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering},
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
    /// Zero is off.
    pub(super) slow_call_duration: AtomicNanos,
    /// Signalled when a call may be admitted sooner than was last said.
    pub(super) admits_sooner: Arc<Notify>,
    /// The machine's state and pass, as a [`Status`].
    status: AtomicU64,
    /// A success before this moment cannot open the circuit, so it only goes into `uncounted`.
    calm_until: AtomicI64,
    /// Successes that the machine has yet to hear of. All belong to its current bucket.
    uncounted: [Padded; STRIPES],
    has_subscribers: AtomicBool,
    locked: Mutex<Locked>,
}

#[derive(Debug)]
#[repr(align(64))]
struct Padded(AtomicU64);

#[derive(Debug)]
struct Locked {
    machine: Machine,
    recent_changes: VecDeque<StateChange>,
    subscribers: Option<broadcast::Sender<StateChange>>,
}

/// A pass above two bits of state.
struct Status(u64);

impl Status {
    #[inline]
    fn new(state: CircuitState, pass: Pass) -> Self {
        Self(pass.0 << 2 | state as u64)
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
    fn pass(&self) -> Pass {
        Pass(self.0 >> 2)
    }
}

impl Shared {
    pub(super) fn new(name: Arc<str>, settings: &Resolved) -> Self {
        let now = Timestamp::now();
        let machine = Machine::new(now, settings.into());
        let shared = Self {
            name,
            slow_call_duration: AtomicNanos::new(settings.get(&table::SLOW_CALL_DURATION)),
            admits_sooner: Arc::default(),
            status: AtomicU64::new(0),
            calm_until: AtomicI64::new(Timestamp::LONG_AGO.0),
            uncounted: array::from_fn(|_| Padded(AtomicU64::new(0))),
            has_subscribers: AtomicBool::new(false),
            locked: Mutex::new(Locked {
                machine,
                recent_changes: VecDeque::new(),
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

    #[inline]
    pub(super) fn admit(&self) -> Result<Pass, Error> {
        let status = self.status();
        match status.state() {
            CircuitState::Closed => Ok(status.pass()),
            _ => self.admit_probe(),
        }
    }

    #[cold]
    fn admit_probe(&self) -> Result<Pass, Error> {
        let now = Timestamp::now();
        self.step(now, |locked| locked.machine.admit(now))
            .map_err(|reason| Error::new(ErrorKind::ShortCircuited, reason).named(&self.name))
    }

    /// Records a success that was not slow. `now` is given if the caller has read the clock, and
    /// `stripe` spreads threads over the counters.
    #[inline(always)]
    pub(super) fn record_success(&self, now: Option<Timestamp>, pass: Pass, stripe: usize) {
        let calm_until = || Timestamp(self.calm_until.load(Ordering::Acquire));
        let is_current = || self.status().0 == Status::new(CircuitState::Closed, pass).0;
        let calm = calm_until();
        if !(now.map_or_else(|| calm.is_ahead(), |now| now < calm) && is_current()) {
            return self.record(Timestamp::now(), pass, Outcome::Success, false);
        }
        self.uncounted[stripe % STRIPES]
            .0
            .fetch_add(1, Ordering::AcqRel);
        // An error that ended meanwhile either saw this success or has ended the calm.
        if calm_until() < calm || !is_current() {
            self.open_if_unhealthy();
        }
    }

    #[cold]
    fn open_if_unhealthy(&self) {
        let now = Timestamp::now();
        self.step(now, |locked| locked.machine.open_if_unhealthy(now));
    }

    #[cold]
    pub(super) fn record(&self, now: Timestamp, pass: Pass, outcome: Outcome, slow: bool) {
        self.step(now, |locked| {
            locked
                .machine
                .record(now, pass, outcome, slow, fastrand::f64)
        });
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

    #[inline]
    pub(super) fn has_subscribers(&self) -> bool {
        self.has_subscribers.load(Ordering::Relaxed)
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<StateChange> {
        self.has_subscribers.store(true, Ordering::Relaxed);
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

    pub(super) fn end_subscriptions(&self) {
        lock(&self.locked).subscribers = None;
    }

    pub(super) fn snapshot(&self) -> CircuitSnapshot {
        let now = Timestamp::now();
        self.step(
            now,
            |Locked {
                 machine,
                 recent_changes,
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
                    calls: counts.calls,
                    errors: counts.errors,
                    slow_calls: counts.slow,
                    consecutive_failures: machine.health.consecutive_failures,
                    request_volume_threshold: machine.health.rules.volume,
                    successful_probes: machine.successful_probes(),
                    next_probe_in: (state != CircuitState::Closed && !forced)
                        .then(|| (machine.admits_from() - now).into()),
                    recent_changes: recent_changes.iter().cloned().collect(),
                }
            },
        )
    }

    /// Brings the machine up to date, runs `step` on it, and publishes what came of that.
    fn step<R>(&self, now: Timestamp, step: impl FnOnce(&mut Locked) -> R) -> R {
        let mut locked = lock(&self.locked);
        let admitted_from = locked.machine.admits_from();
        if locked.machine.state() == CircuitState::Closed {
            self.calm_until
                .store(Timestamp::LONG_AGO.0, Ordering::Relaxed);
            locked.machine.health.add_successes(self.take_uncounted());
        }
        locked.machine.health.advance(now);

        let result = step(&mut locked);

        let machine = &mut locked.machine;
        let admits_sooner = machine.admits_from() < admitted_from;
        let transition = machine.take_transition();
        if transition.is_some() {
            // Successes that raced with the last change of state decide nothing.
            self.take_uncounted();
        }
        self.status.store(
            Status::new(machine.state(), machine.pass()).0,
            Ordering::Release,
        );
        if machine.state() == CircuitState::Closed {
            self.calm_until
                .store(machine.health.calm_until().0, Ordering::Release);
        }
        let change = transition.map(|transition| self.announce(&mut locked, transition));
        drop(locked);

        if admits_sooner {
            self.admits_sooner.notify_waiters();
        }
        change.inspect(log);
        result
    }

    fn take_uncounted(&self) -> u64 {
        self.uncounted
            .iter()
            .map(|successes| successes.0.swap(0, Ordering::AcqRel))
            .sum()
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
    if *to == CircuitState::Open {
        tracing::warn!(target: "tower_hystrix::circuit_breaker", ?breaker, %from, %to, %cause, "circuit changed state");
    } else {
        tracing::info!(target: "tower_hystrix::circuit_breaker", ?breaker, %from, %to, %cause, "circuit changed state");
    }
}
