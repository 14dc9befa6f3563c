//! A registry's figures under Prometheus's names, as text or through the `metrics` facade.
//!
//! Both read a snapshot, so calls pay nothing for them.

mod families;
mod publisher;
mod series;
mod text;

pub use publisher::MetricsPublisher;
