//! Stops calling a dependency that keeps failing, and probes it until it recovers.

mod builder;
mod changes;
mod future;
mod gate;
mod handle;
mod health;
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
pub use layer::CircuitBreakerLayer;
pub use service::CircuitBreakerService;
pub use state::{ChangeCause, CircuitSnapshot, CircuitState, Outage, StateChange};
