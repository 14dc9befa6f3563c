//! A command's layers one at a time, for a stack of the user's own.

use tower_layer::Layer;

use super::{Bind, Command, CommandBreaker, CommandBulkhead, CommandCache, CommandTimeout};
use crate::fallback::FallbackLayer;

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

/// The layer of [`Command::circuit_breaker_layer`].
#[derive(Clone, Debug)]
pub struct CommandBreakerLayer(Command);

impl<S: Clone> Layer<S> for CommandBreakerLayer {
    type Service = CommandBreaker<S>;

    fn layer(&self, inner: S) -> Self::Service {
        self.0.enrol::<Self::Service>();
        CommandBreaker::new(inner, self.0.clone())
    }
}

/// The layer of [`Command::timeout_layer`].
#[derive(Clone, Debug)]
pub struct CommandTimeoutLayer(Command);

impl<S: Clone> Layer<S> for CommandTimeoutLayer {
    type Service = CommandTimeout<S>;

    fn layer(&self, inner: S) -> Self::Service {
        self.0.enrol::<Self::Service>();
        CommandTimeout::new(inner, self.0.clone())
    }
}

/// The layer of [`Command::bulkhead_layer`].
#[derive(Clone, Debug)]
pub struct CommandBulkheadLayer(Command);

impl<S: Clone> Layer<S> for CommandBulkheadLayer {
    type Service = CommandBulkhead<S>;

    fn layer(&self, inner: S) -> Self::Service {
        self.0.enrol::<Self::Service>();
        CommandBulkhead::new(inner, self.0.clone())
    }
}
