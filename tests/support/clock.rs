//! Control of tokio's clock.

use std::{sync::mpsc, time::Duration};

use tokio::runtime::{Builder, Runtime};

/// Moves the clock on at once, from timer to timer, since a late one would look like a stall. It
/// stays paused for no longer, or it would outrun the sockets.
pub async fn jump(time: Duration) {
    tokio::time::pause();
    tokio::time::sleep(time).await;
    tokio::time::resume();
}

/// Until this is dropped, only `advance` moves the paused clock: tokio does not skip ahead while
/// a blocking task runs. Tests of pools need that.
#[must_use]
pub fn hold_clock() -> impl Sized {
    let (guard, dropped) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || dropped.recv());
    guard
}

/// A runtime of one thread, on the real clock.
pub fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

/// A runtime of one thread, on a paused clock of its own.
pub fn paused_runtime() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}
