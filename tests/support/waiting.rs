//! Waiting for another task.

use std::{sync::Arc, time::Duration};

use tokio::sync::Semaphore;

pub async fn until(is_done: impl Fn() -> bool) {
    while !is_done() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Each `wait` takes one `raise`, whichever comes first.
#[derive(Clone)]
pub struct Signal(Arc<Semaphore>);

impl Default for Signal {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }
}

impl Signal {
    pub fn raise(&self) {
        self.0.add_permits(1);
    }

    pub async fn wait(&self) {
        self.0.acquire().await.unwrap().forget();
    }

    /// Raises it when the guard is dropped.
    pub fn on_drop(&self) -> impl Sized + use<> {
        struct Guard(Signal);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.raise();
            }
        }
        Guard(self.clone())
    }
}
