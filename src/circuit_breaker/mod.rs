//! Middleware that stops calling a dependency that keeps failing.
//!
//! A [`CircuitBreaker`] counts how calls end. When too many fail it *opens*, and
//! [`CircuitBreakerLayer`] refuses calls at once. It later lets a trial call through, and closes
//! again if that succeeds. [`CircuitGateLayer`] shows an open circuit to a load balancer as a
//! service that is not ready.

mod builder;
mod changes;
mod gate;
mod guard;
mod handle;
mod health;
mod incidents;
mod layer;
mod machine;
mod probes;
mod running;
mod service;
mod shared;
mod silence;
mod state;
mod uncounted;

pub use builder::CircuitBreakerBuilder;
pub(crate) use changes::Changes;
pub use gate::{CircuitGate, CircuitGateLayer};
pub(crate) use guard::BreakerTicket;
pub use handle::CircuitBreaker;
pub use incidents::Incident;
pub use layer::CircuitBreakerLayer;
pub use service::{CircuitBreakerFuture, CircuitBreakerService};
pub use state::{ChangeCause, CircuitSnapshot, CircuitState, Outage, StateChange};
