//! `hystrix.stream` and the dashboard page.

pub(crate) mod types {}
