//! A write runs once, and an answer goes only to the caller that it was made for.
#![cfg(feature = "full")]

mod blame;
mod forwarding;
mod keyed;
mod property;
mod redirects;
mod stored;
#[allow(dead_code, reason = "shared with the tests of the protocols")]
#[path = "../protocols/support.rs"]
mod support;
mod writes;
