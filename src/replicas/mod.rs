//! One dependency at many addresses: balancing, ejection, retries elsewhere and hedging.
//!
//! One command guards the whole, with one timeout and one fallback, and each attempt picks a
//! replica. [`Command::balance`](crate::Command::balance) makes the service that does so, and each
//! client adapter has a `balance` method of its own.

mod attempt;
mod budget;
mod discovery;
mod future;
mod hedging;
mod pick;
mod replica;
mod service;
mod set;
mod snapshot;

pub use future::BalancedFuture;
pub use service::Balanced;
#[cfg(feature = "http")]
pub(crate) use service::RequestRules;
pub(crate) use set::ReplicaSet;
pub use snapshot::{ReplicaSnapshot, ReplicaState};

pub use crate::settings::Address;
