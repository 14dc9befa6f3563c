//! A limit on how long a test may wait.

use std::time::Duration;

/// Fails the test if `future` has not ended in ten minutes, which leaves time to build a program.
pub(crate) async fn patiently<F: Future>(future: F) -> F::Output {
    let ended = tokio::time::timeout(Duration::from_secs(600), future).await;
    ended.expect("the test waited for ten minutes")
}
