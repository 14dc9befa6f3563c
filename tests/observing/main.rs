//! Commands that only observe. `tests/transparent` holds them to real servers and clients.
#![cfg(feature = "full")]

mod adapters;
mod gateway;
#[allow(dead_code, reason = "it starts the gateway with its own options")]
#[path = "../support/programs.rs"]
mod programs;
mod routes;
mod suggestions;
#[path = "../support/times.rs"]
mod times;
mod unchanged;
mod would_have;

use tokio::time::sleep;
use tower_hystrix::{command::Observation, *};

use crate::times::ms;

fn observing(settings: impl FnOnce(CommandSettings) -> CommandSettings) -> Command {
    let registry = Registry::new();
    registry.observe_only(true);
    registry.command_with("test", settings).unwrap()
}

fn seen(command: &Command) -> Observation {
    command.snapshot().observation.expect("it has observed")
}

async fn answer_after(millis: u64) -> Result<(), Error> {
    sleep(ms(millis)).await;
    Ok(())
}

async fn fail() -> Result<(), Error> {
    Err(Error::failure("down"))
}

fn load(registry: &Registry, properties: &str) {
    let config = Config::new().text("test.properties", ConfigFormat::Properties, properties);
    registry.load(&config).unwrap();
}
