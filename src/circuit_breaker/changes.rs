//! Tells subscribers of changes of state.

use std::sync::OnceLock;

use tokio::sync::broadcast;

use super::StateChange;

/// How many changes a subscriber may fall behind by. Many keyed commands can open at once.
const BACKLOG: usize = 4096;

/// The changes of all the breakers of a registry.
#[derive(Debug, Default)]
pub(crate) struct Changes(OnceLock<broadcast::Sender<StateChange>>);

impl Changes {
    pub(crate) fn subscribe(&self) -> broadcast::Receiver<StateChange> {
        let sender = self.0.get_or_init(|| broadcast::Sender::new(BACKLOG));
        sender.subscribe()
    }

    pub(super) fn send(&self, change: &StateChange) {
        if let Some(sender) = self.0.get() {
            // Sending fails only when all subscribers have left.
            let _ = sender.send(change.clone());
        }
    }
}
