//! Hystrix's configuration files.

pub(crate) mod types {}
