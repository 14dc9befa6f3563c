//! Middleware that stops calling a dependency that keeps failing.
//!
//! A [`CircuitBreaker`] counts how calls end. When too many fail it *opens*, and
//! [`CircuitBreakerLayer`] refuses calls at once. It later lets a trial call through, and closes
//! again if that succeeds. [`CircuitGateLayer`] shows an open circuit to a load balancer as a
//! service that is not ready.

mod builder;
mod changes;
mod future;
mod gate;
mod handle;
mod health;
mod incidents;
mod layer;
mod machine;
mod probes;
mod running;
mod service;
mod shared;
mod state;
mod streak;
mod ticket;

pub use builder::CircuitBreakerBuilder;
pub(crate) use changes::Changes;
pub use future::CircuitBreakerFuture;
pub use gate::{CircuitGate, CircuitGateLayer};
pub use handle::CircuitBreaker;
pub use incidents::Incident;
pub use layer::CircuitBreakerLayer;
pub use service::CircuitBreakerService;
pub use state::{ChangeCause, CircuitSnapshot, CircuitState, Outage, StateChange};
