//! Middleware that answers in place of a call that failed.
//!
//! [`FallbackLayer`] has a constructor for each source of that answer, such as a constant, a
//! closure or another service. Each gives the layer a different [`Strategy`].

mod future;
#[cfg(feature = "last-good")]
mod last_good;
mod layer;
mod limits;
mod once;
mod recovery;
mod service;
mod standby;
#[cfg(feature = "last-good")]
mod store;
mod strategy;

pub use future::FallbackFuture;
#[cfg(feature = "last-good")]
pub use last_good::LastGood;
pub use layer::{FallbackLayer, Keep};
pub(crate) use limits::Limits;
pub(crate) use once::WithFallback;
use recovery::Recovery;
pub use service::Fallback;
use standby::Standby;
#[cfg(all(feature = "last-good", feature = "http"))]
pub(crate) use store::Turn;
pub use strategy::{
    AsyncFnFallback, FnFallback, KeepNothing, ServiceFallback, Strategy, ValueFallback,
};
