//! The services, futures and helpers that the layers return. Code needs them only to name a type.

#[cfg(feature = "retry")]
pub use crate::command::IdempotentMethods;
#[cfg(feature = "config")]
pub use crate::config::types::*;
#[cfg(feature = "last-good")]
pub use crate::fallback::LastGood;
#[cfg(feature = "http")]
pub use crate::integration::types::*;
pub use crate::{
    circuit_breaker::{CircuitBreakerFuture, CircuitBreakerService, CircuitGate},
    collapser::types::*,
    command::{
        Borrowed, Boundary, BoundaryFuture, Bulkhead, BulkheadFuture, CommandBreakerLayer,
        CommandBulkheadLayer, CommandService, CommandTimeoutLayer, LiveTimeout, Metered,
        MeteredFuture, Owned,
    },
    context::{InContext, RequestScopeService, Scoped, WithPriority},
    fallback::{
        AsyncFnFallback, Fallback, FallbackFuture, FnFallback, Keep, KeepNothing, ServiceFallback,
        ValueFallback,
    },
    registry::Keyed,
    request_cache::{
        Invalidate, InvalidateFuture, InvalidateLayer, RequestCache, RequestCacheFuture,
    },
    semaphore::{SemaphoreBulkhead, SemaphoreBulkheadFuture},
    thread_pool::{ThreadPoolBulkhead, ThreadPoolBulkheadFuture},
    timeout::{PerRequest, Timeout, TimeoutFuture},
};
