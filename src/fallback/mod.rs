//! Middleware that answers in place of a call that failed.
//!
//! [`FallbackLayer`] has a constructor for each source of that answer, such as a constant, a
//! closure or another service. Each gives the layer a different [`Strategy`].

mod future;
#[cfg(feature = "last-good")]
mod last_good;
mod layer;
mod limits;
mod recovery;
mod service;
mod spare;
#[cfg(feature = "last-good")]
mod store;
mod strategy;

pub(crate) use future::{Standby, WithFallback};
#[cfg(feature = "last-good")]
pub use last_good::LastGood;
pub use layer::{FallbackLayer, Keep};
pub(crate) use limits::Limits;
pub use service::{Fallback, FallbackFuture};
pub(crate) use spare::SpareRequest;
#[cfg(all(feature = "last-good", feature = "http"))]
pub(crate) use store::CallNumber;
pub use strategy::{
    AsyncFnFallback, FnFallback, KeepNothing, ServiceFallback, Strategy, ValueFallback,
};
