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

use crate::support::times::ms;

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
