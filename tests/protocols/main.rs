//! The adapters, against real servers and clients on loopback.
#![cfg(feature = "full")]

mod bodies;
mod cache;
mod clients;
mod deadlines;
mod fallbacks;
mod finishing;
mod grpc;
mod grpc_support;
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
mod support;
#[path = "../support/times.rs"]
mod times;
mod uploads;
