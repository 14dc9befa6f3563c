//! Work for a command to run.

use tower_hystrix::{Error, RequestScope};

use super::times::ms;

/// Sleeps no time at all for zero, which tokio would round up.
pub async fn answer_after(millis: u64) -> Result<(), Error> {
    if millis > 0 {
        tokio::time::sleep(ms(millis)).await;
    }
    Ok(())
}

pub async fn broken() -> Result<(), Error> {
    Err(Error::failure("down"))
}

/// Runs `future` as a request of its own.
pub async fn in_scope<F: Future>(future: F) -> F::Output {
    RequestScope::new().run(future).await
}
