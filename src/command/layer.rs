use tower_layer::{Identity, Layer};

use super::{Command, CommandCache, CommandService};
use crate::fallback::FallbackLayer;

/// A [`Command`]'s layers in Hystrix's order: cache, fallback, breaker, timeout, bulkhead.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{Error, FallbackLayer, Registry, RequestCacheLayer};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let layer = Registry::new()
///     .command("users")
///     .layer()
///     .fallback(FallbackLayer::value("guest"))
///     .cache(RequestCacheLayer::new(|id: &u32| Some(*id)));
/// let names = ServiceBuilder::new().layer(layer).service_fn(|_id: u32| async { Err("down") });
/// assert_eq!(names.oneshot(7).await?, "guest");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct CommandLayer<F = Identity, C = Identity> {
    pub(super) command: Command,
    pub(super) fallback: F,
    pub(super) cache: C,
}

impl Command {
    /// The command's breaker, timeout and bulkhead as one layer.
    ///
    /// Settings can change at run time, and send a call to a pool's thread or let it outlive its
    /// caller. So the service, its requests and its futures must be `Send` and `'static`.
    pub fn layer(&self) -> CommandLayer {
        CommandLayer {
            command: self.clone(),
            fallback: Identity::new(),
            cache: Identity::new(),
        }
    }

    #[inline]
    pub(crate) fn service<S: Clone>(&self, inner: S) -> CommandService<S> {
        CommandService::new(inner, self.clone())
    }
}

#[cfg(feature = "http")]
impl CommandLayer {
    pub(crate) fn command(&self) -> &Command {
        &self.command
    }
}

impl<C> CommandLayer<Identity, C> {
    /// Adds a fallback, under the command's fallback settings and in its metrics.
    pub fn fallback<F>(self, fallback: FallbackLayer<F>) -> CommandLayer<FallbackLayer<F>, C> {
        CommandLayer {
            fallback: self.command.fallback_layer(fallback),
            command: self.command,
            cache: self.cache,
        }
    }
}

impl<F> CommandLayer<F, Identity> {
    /// Adds a request cache, under the command's cache setting and in its metrics.
    pub fn cache<C: CommandCache>(self, cache: C) -> CommandLayer<F, C> {
        CommandLayer {
            cache: self.command.cache_layer(cache),
            command: self.command,
            fallback: self.fallback,
        }
    }
}

impl<S: Clone, F, C> Layer<S> for CommandLayer<F, C>
where
    F: Layer<CommandService<S>>,
    C: Layer<F::Service>,
{
    type Service = C::Service;

    fn layer(&self, inner: S) -> Self::Service {
        let guarded = Layer::layer(&self.command, inner);
        self.cache.layer(self.fallback.layer(guarded))
    }
}

/// The same as [`Command::layer`], so that an adapter can take a command as it takes a stack.
impl<S: Clone> Layer<S> for Command {
    type Service = CommandService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        self.enrol::<Self::Service>();
        self.service(inner)
    }
}
