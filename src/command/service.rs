//! The services that a command's layers make. Each hides the private types that it is built from.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{Boundary, Bulkhead, BulkheadFuture, LiveTimeout, Metered, MeteredFuture};
use crate::{
    circuit_breaker::{CircuitBreakerFuture, CircuitBreakerService},
    error::Error,
    support::{always_ready, debug_fields, opaque_debug, wraps_service},
    timeout::{Timeout, TimeoutFuture},
};

/// Defines a public service around `Metered<$stack>`, and its future. `$field` leads to the user's
/// service, and `$bounds` are what the stack asks of it besides an error that can be boxed.
macro_rules! command_service {
    (
        $(#[$doc:meta])*
        $service:ident($stack:ty) at $($field:ident).+,
        $future:ident($call:ty),
        where $($bounds:tt)+
    ) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $service<S> {
            pub(super) inner: Metered<$stack>,
        }

        wraps_service!($service<S>, $($field).+);
        debug_fields!($service<S: Debug>, |this| {
            command: this.inner.command,
            inner: this.get_ref(),
        });

        impl<S, Req> Service<Req> for $service<S>
        where
            S: Service<Req>,
            S::Error: Into<BoxError>,
            $($bounds)+
        {
            type Response = S::Response;
            type Error = Error;
            type Future = $future<S, Req>;

            always_ready!();

            #[inline]
            fn call(&mut self, request: Req) -> Self::Future {
                $future { call: self.inner.call(request) }
            }
        }

        pin_project! {
            #[doc = concat!("The future of a [`", stringify!($service), "`].")]
            pub struct $future<S, Req>
            where
                S: Service<Req>,
                S::Error: Into<BoxError>,
                $($bounds)+
            {
                #[pin]
                call: MeteredFuture<$call>,
            }
        }

        opaque_debug!($future<S, Req> where S: Service<Req>, S::Error: Into<BoxError>, $($bounds)+);

        impl<S, Req> Future for $future<S, Req>
        where
            S: Service<Req>,
            S::Error: Into<BoxError>,
            $($bounds)+
        {
            type Output = Result<S::Response, Error>;

            #[inline]
            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
                self.project().call.poll(cx)
            }
        }
    };
}

type TimedBulkhead<S> = Timeout<Bulkhead<Boundary<S>>, LiveTimeout>;

// `pin_project!` takes one bound at a time.
command_service! {
    /// A command's breaker, timeout and bulkhead around `S`, from [`Command::layer`](crate::Command::layer).
    CommandService(CircuitBreakerService<TimedBulkhead<S>>) at inner.inner.inner.inner.inner.inner,
    CommandFuture(CircuitBreakerFuture<TimedBulkhead<S>, Req>),
    where S: Clone, S: Send, S: 'static, S::Response: Send, S::Future: Send, Req: Send, Req: 'static,
}

command_service! {
    /// The service that [`CommandBreakerLayer`](super::CommandBreakerLayer) makes.
    CommandBreaker(CircuitBreakerService<Boundary<S>>) at inner.inner.inner.inner,
    CommandBreakerFuture(CircuitBreakerFuture<Boundary<S>, Req>),
    where S: Clone, S::Error: 'static,
}

command_service! {
    /// The service that [`CommandTimeoutLayer`](super::CommandTimeoutLayer) makes.
    CommandTimeout(Timeout<Boundary<S>, LiveTimeout>) at inner.inner.inner.inner,
    CommandTimeoutFuture(TimeoutFuture<Boundary<S>, Req>),
    where S: Clone, S::Error: 'static,
}

command_service! {
    /// The service that [`CommandBulkheadLayer`](super::CommandBulkheadLayer) makes.
    CommandBulkhead(Bulkhead<Boundary<S>>) at inner.inner.inner.inner,
    CommandBulkheadFuture(BulkheadFuture<Boundary<S>, Req>),
    where S: Clone, S: Send, S: 'static, S::Response: Send, S::Future: Send, Req: Send, Req: 'static,
}
