//! Waiting, so that a fault fails its test and does not hang it.

use std::{fmt::Debug, time::Duration};

use tokio::time::{Instant, sleep, timeout};

/// The gap between a stream's pieces: well under a command's default timeout.
pub const PAUSE: Duration = Duration::from_millis(200);
/// Enough pieces for a stream to outlast that timeout twice.
pub const PIECES: usize = 12;
/// Longer than a body may pause by default.
const PATIENCE: Duration = Duration::from_secs(50);

pub async fn in_time<F: Future>(future: F) -> F::Output {
    timeout(PATIENCE, future).await.expect("it never ended")
}

/// A stream may be counted just after its reader has seen it end.
pub async fn wait_for<T: PartialEq + Debug>(expected: T, read: impl AsyncFn() -> T) {
    let deadline = Instant::now() + PATIENCE;
    while read().await != expected && Instant::now() < deadline {
        sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(read().await, expected);
}

/// Runs `check` again and again until `work` has ended.
pub async fn checking_throughout<F: Future>(work: F, check: impl AsyncFn()) -> F::Output {
    let checks = async {
        // A head start, or the first check would take a permit that `work` should compete for.
        sleep(PAUSE).await;
        loop {
            check().await;
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        output = work => output,
        never = checks => never,
    }
}
