//! Configuration files, from their syntax to live reload and the tool.
#![cfg(feature = "config")]

mod adaptive;
mod diagnostics;
mod formats;
mod gateways;
mod generated;
mod isolation;
mod keyed;
mod limits;
mod live;
mod placeholders;
mod profiles;
mod reports;
mod secrets;
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "cli")]
mod tool;
mod unused;
mod waiting;
mod watch;
