//! Commands per key, the retry policy and the last-good fallback.
#![cfg(all(feature = "retry", feature = "last-good", feature = "reqwest"))]

mod cache_rules;
mod keyed;
mod last_good;
mod over_http;
mod retry;
