//! Commands for tests on real sockets. Their timeouts are far longer than any test, and pass only
//! when a test [`jump`](super::clock::jump)s the clock.

use std::time::Duration;

use tower_hystrix::{Command, CommandSettings, Isolation, Registry};

use super::times::DAY;

pub const TIMEOUT: Duration = Duration::from_secs(600);
/// How many failures open a [`patient_command`]'s circuit.
pub const VOLUME: u64 = 4;
pub const ISOLATIONS: [Isolation; 2] = [Isolation::Semaphore, Isolation::Thread];

pub fn patient(settings: CommandSettings) -> CommandSettings {
    settings
        .timeout(TIMEOUT)
        .fallback_timeout(DAY)
        .request_volume_threshold(VOLUME as u32)
        .rolling_window(DAY)
        .sleep_window(DAY)
}

pub fn patient_command(isolation: Isolation) -> Command {
    Registry::new()
        .command_with("test", |it| patient(it).isolation(isolation))
        .unwrap()
}
