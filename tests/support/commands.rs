//! Making commands, and reading their state.

use tower_hystrix::*;

pub fn count(command: &Command, event: Event) -> u64 {
    command.snapshot().total[event]
}

pub fn is_open(command: &Command) -> bool {
    command.circuit_breaker().state() == CircuitState::Open
}

pub fn command(settings: impl FnOnce(CommandSettings) -> CommandSettings) -> Command {
    Registry::new().command_with("users", settings).unwrap()
}

pub fn adaptive_command() -> Command {
    Registry::adaptive().command("backend")
}

/// The registry's keys, in order.
pub fn keys(registry: &Registry) -> Vec<String> {
    let commands = registry.snapshot().commands;
    commands.iter().map(|it| it.key.to_string()).collect()
}
