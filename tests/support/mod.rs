//! The helpers that test programs share, one job to a module.
#![allow(dead_code, reason = "each program uses only a part")]

#[cfg(feature = "full")]
pub mod adapters;
pub mod bodies;
pub mod clients;
pub mod clock;
pub mod commands;
#[cfg(feature = "config")]
pub mod configs;
#[cfg(feature = "full")]
pub mod grpc;
pub mod logs;
#[cfg(feature = "http")]
pub mod paced;
pub mod patient;
pub mod programs;
pub mod random;
pub mod servers;
pub mod times;
#[cfg(feature = "full")]
pub mod upstream;
pub mod waiting;
pub mod work;
