//! Metrics, the request log, the exports and the dashboard's endpoints.

mod bulkheads;
mod calls;
mod causes;
mod counts;
mod diagnosis;
#[cfg(feature = "metrics")]
mod export;
mod incidents;
mod latency;
mod logging;
#[cfg(feature = "dashboard")]
mod page;
mod request_log;
#[cfg(feature = "dashboard")]
mod stream;
#[path = "../support/mod.rs"]
mod support;
mod windows;
