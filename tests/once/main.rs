//! A write runs once, and an answer goes only to the caller that it was made for.
#![cfg(feature = "full")]

mod blame;
mod forwarding;
mod keyed;
mod property;
mod redirects;
mod stored;
#[path = "../support/mod.rs"]
mod support;
mod writes;
