//! Middleware that ends a call that takes too long.
//!
//! [`TimeoutLayer`] drops the inner future when its time is up, and fails the call. Code inside the
//! call can read the deadline with [`time_left`](crate::time_left), and nested timeouts keep to it.

mod layer;
mod service;

pub use layer::TimeoutLayer;
pub use service::{ChooseTimeout, PerRequest, Timeout, TimeoutFuture};
