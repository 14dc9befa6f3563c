//! Ends a call that takes too long.

mod future;
mod layer;
mod service;

pub use future::TimeoutFuture;
pub use layer::TimeoutLayer;
pub(crate) use service::ChooseTimeout;
pub use service::{PerRequest, Timeout};
