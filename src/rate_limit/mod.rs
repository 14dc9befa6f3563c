//! Middleware that limits how many calls are sent in a period.
//!
//! [`RateLimitLayer`] keeps to a rate that you state. A [`Command`](crate::Command) does so too,
//! with [`rate_limit`](crate::CommandSettings::rate_limit), and under the adaptive policy it also
//! finds a quota that nobody has stated.

mod allowance;
mod layer;
mod limiter;
mod pacer;
mod pass;
mod patient;
mod service;
pub(crate) mod snapshot;
mod wait;
mod window;

pub use layer::RateLimitLayer;
pub(crate) use limiter::Limiter;
pub(crate) use pass::Pass;
pub use service::{RateLimit, RateLimitFuture};
