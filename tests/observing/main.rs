//! Commands that only observe. `tests/transparent` holds them to real servers and clients.
#![cfg(feature = "full")]

mod adapters;
mod gateway;
mod routes;
mod suggestions;
#[path = "../support/mod.rs"]
mod support;
mod unchanged;
mod would_have;

use tokio::time::sleep;
use tower_hystrix::{command::Observation, *};

use crate::support::{
    configs::load,
    times::ms,
    work::{answer_after, broken},
};

fn observing(settings: impl FnOnce(CommandSettings) -> CommandSettings) -> Command {
    let registry = Registry::new();
    registry.observe_only(true);
    registry.command_with("test", settings).unwrap()
}

fn seen(command: &Command) -> Observation {
    command.snapshot().observation.expect("it has observed")
}
