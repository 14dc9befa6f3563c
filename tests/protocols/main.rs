//! The adapters, against real servers and clients on loopback.
#![cfg(feature = "full")]

mod bodies;
mod cache;
mod clients;
mod deadlines;
mod fallbacks;
mod finishing;
mod grpc;
mod keys;
mod last_good;
mod last_good_rules;
mod middleware;
mod nesting;
mod paced;
mod pushback;
mod retry;
mod scripted;
mod servers;
mod shared_bodies;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod uploads;
