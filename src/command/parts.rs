//! A command's layers one at a time, for a stack of the user's own.

use tower_layer::Layer;

use super::{
    Bind, Boundary, Bulkhead, Command, CommandBreaker, CommandBulkhead, CommandCache,
    CommandTimeout, Metered, note_name,
};
use crate::{
    circuit_breaker::{CircuitBreakerLayer, CircuitBreakerService},
    error::Knob,
    fallback::FallbackLayer,
    metrics::Parts,
    settings::table,
    support::Nanos,
    timeout::{ChooseTimeout, Timeout},
};

/// Single layers that follow the command's live settings and feed its metrics.
///
/// They stack in any order and with other layers between them, and each call is still counted once.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt, util::MapRequestLayer};
/// use tower_hystrix::{Error, Registry};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let users = Registry::new().command("users");
/// let service = ServiceBuilder::new()
///     .layer(users.circuit_breaker_layer())
///     .layer(MapRequestLayer::new(|id: u32| id + 1))
///     .layer(users.timeout_layer())
///     .service_fn(|id: u32| async move { Ok::<_, Error>(id) });
/// assert_eq!(service.oneshot(7).await?, 8);
/// assert_eq!(users.snapshot().total.calls(), 1);
/// # Ok(()) }
/// ```
impl Command {
    /// The command's circuit breaker alone.
    pub fn circuit_breaker_layer(&self) -> CommandBreakerLayer {
        CommandBreakerLayer(self.clone())
    }

    /// The command's timeout alone.
    pub fn timeout_layer(&self) -> CommandTimeoutLayer {
        CommandTimeoutLayer(self.clone())
    }

    /// The command's semaphore or pool alone, whichever its settings name.
    pub fn bulkhead_layer(&self) -> CommandBulkheadLayer {
        CommandBulkheadLayer(self.clone())
    }

    /// `fallback`, under the command's fallback settings and in its metrics.
    pub fn fallback_layer<F>(&self, fallback: FallbackLayer<F>) -> FallbackLayer<F> {
        fallback.bind_to(self)
    }

    /// `cache`, under the command's cache setting and in its metrics.
    pub fn cache_layer<C: CommandCache>(&self, cache: C) -> C {
        cache.bind_to(self)
    }
}

impl Command {
    /// Puts `guard`'s layers between the command's meter and its boundary.
    pub(super) fn around<S, G>(
        &self,
        parts: Parts,
        inner: S,
        guard: impl FnOnce(Boundary<S>) -> G,
    ) -> Metered<G> {
        let inner = guard(Boundary::new(inner, self.clone(), parts));
        Metered {
            inner,
            command: self.clone(),
            parts,
        }
    }

    pub(crate) const TIMEOUT_KNOB: &Knob = &Knob::Setting(&table::TIMEOUT.property);

    /// `FOREVER` while the timeout is off.
    #[inline]
    pub(crate) fn current_timeout(&self) -> Nanos {
        self.0.timeout.get()
    }

    pub(super) fn breaker<S: Clone>(&self, inner: S) -> CircuitBreakerService<S> {
        CircuitBreakerLayer::new(self.0.breaker.clone()).layer(inner)
    }

    pub(super) fn timeout<S>(&self, inner: S) -> Timeout<S, LiveTimeout> {
        Timeout::new(inner, LiveTimeout(self.clone()))
    }

    pub(super) fn bulkhead<S>(&self, inner: S) -> Bulkhead<S> {
        Bulkhead {
            inner,
            command: self.clone(),
        }
    }
}

/// The layer of [`Command::circuit_breaker_layer`].
#[derive(Clone, Debug)]
pub struct CommandBreakerLayer(Command);

impl<S: Clone> Layer<S> for CommandBreakerLayer {
    type Service = CommandBreaker<S>;

    fn layer(&self, inner: S) -> Self::Service {
        note_name(self.0.key());
        let inner = self
            .0
            .around(Parts::BREAKER, inner, |inner| self.0.breaker(inner));
        CommandBreaker { inner }
    }
}

/// The layer of [`Command::timeout_layer`].
#[derive(Clone, Debug)]
pub struct CommandTimeoutLayer(Command);

impl<S: Clone> Layer<S> for CommandTimeoutLayer {
    type Service = CommandTimeout<S>;

    fn layer(&self, inner: S) -> Self::Service {
        note_name(self.0.key());
        let inner = self
            .0
            .around(Parts::TIMEOUT, inner, |inner| self.0.timeout(inner));
        CommandTimeout { inner }
    }
}

/// The layer of [`Command::bulkhead_layer`].
#[derive(Clone, Debug)]
pub struct CommandBulkheadLayer(Command);

impl<S: Clone> Layer<S> for CommandBulkheadLayer {
    type Service = CommandBulkhead<S>;

    fn layer(&self, inner: S) -> Self::Service {
        note_name(self.0.key());
        let inner = self
            .0
            .around(Parts::BULKHEAD, inner, |inner| self.0.bulkhead(inner));
        CommandBulkhead { inner }
    }
}

/// A timeout that a command's settings give as each call begins.
#[derive(Clone)]
pub(super) struct LiveTimeout(Command);

impl<Req> ChooseTimeout<Req> for LiveTimeout {
    const KNOB: &'static Knob = Command::TIMEOUT_KNOB;

    #[inline]
    fn choose(&self, _: &Req) -> Nanos {
        self.0.current_timeout()
    }
}
