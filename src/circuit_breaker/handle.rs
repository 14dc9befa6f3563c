use std::{
    fmt,
    sync::{Arc, Weak},
};

use tokio::sync::broadcast;

use super::{
    Changes, CircuitBreakerBuilder, CircuitSnapshot, CircuitState, StateChange, machine::Force,
    shared::Shared,
};
use crate::{
    settings::{Assignments, Resolved, Section},
    support::Timestamp,
};

/// The state of one circuit. Clones share it.
///
/// Guard calls with a [`CircuitBreakerLayer`](crate::CircuitBreakerLayer), and keep a clone to
/// watch or force the circuit.
///
/// ```
/// use std::time::Duration;
/// use tower_hystrix::{CircuitBreaker, CircuitState};
///
/// let breaker = CircuitBreaker::builder("users")
///     .request_volume_threshold(20)
///     .error_threshold_percentage(50)
///     .sleep_window(Duration::from_secs(5))
///     .build()?;
/// let mut changes = breaker.subscribe();
/// breaker.force_open();
/// assert_eq!(changes.try_recv()?.to, CircuitState::Open);
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone)]
pub struct CircuitBreaker(Arc<Shared>);

impl CircuitBreaker {
    /// Starts from Hystrix's defaults: open at 50% errors among at least 20 calls in 10 s, and
    /// probe every 5 s. `name` appears in errors and events.
    pub fn builder(name: impl Into<Arc<str>>) -> CircuitBreakerBuilder {
        CircuitBreakerBuilder {
            name: name.into(),
            assignments: Assignments::default(),
        }
    }

    pub(crate) fn new(name: Arc<str>, settings: &Resolved, registry: Weak<Changes>) -> Self {
        Self(Arc::new(Shared::new(name, settings, registry)))
    }

    /// A breaker that tells nobody of its changes, since it refuses no real call.
    pub(crate) fn quiet(name: Arc<str>) -> Self {
        let mut shared = Shared::new(name, &Resolved::new(Section::Command, []), Weak::new());
        shared.is_quiet = true;
        Self(Arc::new(shared))
    }

    #[inline]
    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.0
    }

    pub(crate) fn configure(&self, settings: &Resolved) {
        self.shared().configure(settings);
    }

    /// Whether a user holds another handle or a subscription, or has forced the circuit by hand.
    pub(crate) fn is_claimed(&self) -> bool {
        Arc::strong_count(&self.0) > 1 || self.shared().is_watched_or_forced_by_hand()
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.shared().name
    }

    /// Its state now.
    pub fn state(&self) -> CircuitState {
        self.shared().state()
    }

    /// Whether it would let a call through now, as an ordinary call or as a probe.
    ///
    /// Ask this, and not [`state`](Self::state), before you keep calls away. Only a call can close
    /// an open circuit, so one that gets none stays open.
    pub fn would_admit(&self) -> bool {
        self.shared().admits_from() <= Timestamp::now()
    }

    /// Its state, with the counts and times behind it.
    pub fn snapshot(&self) -> CircuitSnapshot {
        self.shared().snapshot()
    }

    /// Receives each later change of state, once and in order.
    ///
    /// A receiver that falls 64 changes behind loses the oldest, and is told so.
    pub fn subscribe(&self) -> broadcast::Receiver<StateChange> {
        self.shared().subscribe()
    }

    /// Refuses every call, with no probes, until [`clear_force`](Self::clear_force).
    ///
    /// Forcing by hand outranks the settings `forceOpen` and `forceClosed`, so that a reload does not
    /// undo it. It has no effect on a breaker that is not enabled.
    pub fn force_open(&self) {
        self.shared().force(Some(Force::Open));
    }

    /// Admits every call, whatever the errors, until [`clear_force`](Self::clear_force).
    pub fn force_closed(&self) {
        self.shared().force(Some(Force::Closed));
    }

    /// Lets the breaker decide again. A circuit that was forced open closes, with empty counts.
    pub fn clear_force(&self) {
        self.shared().force(None);
    }

    /// Closes the circuit, and forgets its counts and all that it has learned. A force stays.
    pub fn reset(&self) {
        self.shared().reset();
    }
}

impl fmt::Debug for CircuitBreaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CircuitBreaker")
            .field("name", &self.name())
            .field("state", &self.state())
            .finish()
    }
}
