//! The layers, commands and the retry policy, through the public API.

mod backend;
mod circuit_breaker;
mod circuit_gate;
mod command;
mod context;
mod contract;
mod deadlines;
mod drain;
mod errors;
mod experiments;
mod fallback;
mod finishing;
mod hystrix_scenarios;
mod keyed;
#[cfg(feature = "last-good")]
mod last_good;
mod model;
mod outages;
mod request_cache;
#[cfg(feature = "retry")]
mod retry;
mod run;
mod semaphore;
#[path = "../support/mod.rs"]
mod support;
mod surface;
mod thread_exit;
mod thread_pool;
mod timeout;
mod trip_and_recover;
mod watching;
