//! Control of tokio's clock.

use std::time::Duration;

/// Moves the clock on at once, from timer to timer, since a late one would look like a stall. It
/// stays paused for no longer, or it would outrun the sockets.
pub async fn jump(time: Duration) {
    tokio::time::pause();
    tokio::time::sleep(time).await;
    tokio::time::resume();
}
