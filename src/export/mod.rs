//! A registry's figures under Prometheus's names, as text or through the `metrics` facade.
//!
//! Both read a snapshot, so calls pay nothing for them.

mod facade;
mod families;
mod ledger;
mod publisher;
mod series;
mod shared;
mod text;

pub use publisher::MetricsPublisher;

/// The target of this module's `tracing` events.
const LOG: &str = "tower_hystrix::metrics";
