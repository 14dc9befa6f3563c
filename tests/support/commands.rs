//! Making commands, and reading their state.

use tower_hystrix::*;

pub fn count(command: &Command, event: Event) -> u64 {
    command.snapshot().total[event]
}

pub fn is_open(command: &Command) -> bool {
    command.circuit_breaker().state() == CircuitState::Open
}
