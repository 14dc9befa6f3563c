//! Publishes a registry's figures through the `metrics` facade.

pub(crate) mod types {}
