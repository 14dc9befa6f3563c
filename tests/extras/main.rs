//! Commands per key, the retry policy and the last-good fallback.
#![cfg(all(feature = "retry", feature = "last-good"))]

mod keyed;
mod last_good;
mod retry;
