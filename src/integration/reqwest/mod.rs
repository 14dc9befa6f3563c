//! Adapters for reqwest, whose requests and responses are not the `http` types.

mod client;
mod convert;

pub use client::{ReqwestClient, ReqwestLayer};
