//! The scorecard's simulation, on tokio's paused clock. The benchmark and the tests share it.

pub mod clock;
pub mod rows;
pub mod worlds;

use std::{io, time::Duration};

use tower::{
    BoxError, Layer, Service, ServiceBuilder, ServiceExt,
    util::{BoxCloneService, BoxCloneSyncService},
};
use tower_hystrix::Registry;

pub type Backend = BoxCloneSyncService<Request, (), io::Error>;
pub type Guarded = BoxCloneService<Request, (), BoxError>;
/// Puts one client's guard, with this timeout, around the backend.
pub type Guard = fn(Backend, Duration) -> Guarded;

/// Only the simulation can read a request. To a guard they are all alike.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// Decides what the backend does with the call, so that it does the same under every guard.
    id: u64,
    /// Set if the call is not from a world's ordinary callers.
    stranger: Option<worlds::Stranger>,
}

/// Erases the type of a stack.
pub fn guarded<S>(stack: S) -> Guarded
where
    S: Service<Request, Response = (), Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    stack.map_err(Into::into).boxed_clone()
}

pub fn adaptive(backend: Backend, timeout: Duration) -> Guarded {
    command(Registry::adaptive(), backend, timeout)
}

pub fn hystrix(backend: Backend, timeout: Duration) -> Guarded {
    command(Registry::new(), backend, timeout)
}

pub fn bare_timeout(backend: Backend, timeout: Duration) -> Guarded {
    guarded(ServiceBuilder::new().timeout(timeout).service(backend))
}

/// A command of `registry`, with nothing set but its timeout.
fn command(registry: Registry, backend: Backend, timeout: Duration) -> Guarded {
    let command = registry.command_with("backend", |it| it.timeout(timeout));
    guarded(command.unwrap().layer().layer(backend))
}
