//! The services that a command's layers make.

use futures_util::future::Either;
use tower::{BoxError, Service};

use super::{
    Command,
    guard::CommandGuard,
    start::{CommandCall, Placement},
};
use crate::{
    call::{Dispatch, Guarded},
    error::Error,
    metrics::Parts,
    support::{always_ready, debug_fields, opaque_future, wraps_service},
};

/// Defines the service of a command's `$parts`. It starts calls with the function `$start`, whose
/// `$bounds` it repeats.
macro_rules! command_service {
    ($(#[$doc:meta])* $service:ident($parts:expr), $start:ident $(where $($bounds:tt)+)?) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $service<S> {
            inner: S,
            command: Command,
        }

        wraps_service!($service<S>, inner);
        debug_fields!($service<S: Debug>, |this| { command: this.command, inner: this.inner });

        impl<S> $service<S> {
            #[inline]
            pub(crate) fn new(inner: S, command: Command) -> Self {
                // A stack is built from the inside out.
                if $parts != Parts::GUARDS {
                    command.0.innermost_part.get_or_init(|| $parts);
                }
                Self { inner, command }
            }
        }

        impl<S, Req> Service<Req> for $service<S>
        where
            S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
            $($($bounds)+)?
        {
            type Response = S::Response;
            type Error = Error;
            type Future = CommandFuture<S, Req>;

            always_ready!();

            #[inline]
            fn call(&mut self, request: Req) -> Self::Future {
                CommandFuture { inner: $start(self.command.clone(), $parts, &mut self.inner, request) }
            }
        }
    };
}

command_service! {
    /// A command's breaker, timeout and bulkhead around `S`, from [`Command::layer`].
    CommandService(Parts::GUARDS), start_anywhere
    where S: Send + 'static, S::Response: Send, S::Future: Send, Req: Send + 'static
}

command_service! {
    /// The service that [`Command::circuit_breaker_layer`] makes.
    CommandBreaker(Parts::BREAKER), start_here
}

command_service! {
    /// The service that [`Command::timeout_layer`] makes.
    CommandTimeout(Parts::TIMEOUT), start_here
}

command_service! {
    /// The service that [`Command::bulkhead_layer`] makes.
    CommandBulkhead(Parts::BULKHEAD), start_anywhere
    where S: Send + 'static, S::Response: Send, S::Future: Send, Req: Send + 'static
}

opaque_future! {
    /// The future of a command's services.
    #[project(!Unpin)]
    pub struct CommandFuture<S, Req>(CommandCall<Dispatch<S, Req>, S::Response>);
}

#[inline]
fn start_here<S, Req>(
    command: Command,
    parts: Parts,
    service: &mut S,
    request: Req,
) -> CommandCall<Dispatch<S, Req>, S::Response>
where
    S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
{
    let guard = CommandGuard::new(command, parts, Placement::InCallersFuture);
    Guarded::start(guard, |when| {
        Either::Left(Dispatch::on(when, service, request))
    })
}

#[inline]
fn start_anywhere<S, Req>(
    command: Command,
    parts: Parts,
    service: &mut S,
    request: Req,
) -> CommandCall<Dispatch<S, Req>, S::Response>
where
    S: Service<Req, Response: Send, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Req: Send + 'static,
{
    let guard = CommandGuard::new(command, parts, Placement::AsSettingsSay);
    Guarded::start_with(guard, |guard, when| match guard.is_apart {
        false => Either::Left(Dispatch::on(when, service, request)),
        true => Either::Right(guard.begin_apart(when, service.clone(), request)),
    })
}
