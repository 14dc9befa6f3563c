//! Tells a command when its call gets a thread.

use std::task::Waker;

use crate::support::{Nanos, Timestamp};

pub(crate) trait StartHook: Send + Sync {
    /// When the call began to wait, before it came to the pool, and when it is to give up.
    fn wait(&self) -> (Timestamp, Timestamp);

    fn wake_at_start(&self, waker: &Waker);

    /// Runs on the pool's thread. Gives a timeout that starts now, or `None` if the call has ended.
    fn start(&self, now: Timestamp) -> Option<Nanos>;
}
