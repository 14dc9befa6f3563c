//! Simulated time, as plain numbers.

use std::{cell::Cell, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

thread_local! {
    /// The simulated time, for guards that read the system's clock.
    pub static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Runs `simulation` on a paused clock. The seed is for the guards' own jitter.
pub fn simulate<T>(seed: u64, simulation: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    ELAPSED.set(Duration::ZERO);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let began = std::time::Instant::now();
    // A paused clock moves only while the runtime is parked.
    runtime.on_thread_unpark(move || ELAPSED.set(Instant::now().into_std() - began));
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(simulation)
}

/// Tells the time in timeouts.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    began: Instant,
    /// What it showed at that moment.
    start: f64,
    pub timeout: Duration,
}

impl Clock {
    pub fn starting_at(start: f64, timeout: Duration) -> Self {
        Self {
            began: Instant::now(),
            start,
            timeout,
        }
    }

    pub fn now(self) -> f64 {
        self.start + self.began.elapsed().div_duration_f64(self.timeout)
    }

    pub fn instant(self, time: f64) -> Instant {
        self.began + self.timeout.mul_f64(time - self.start)
    }

    pub async fn wait_until(self, time: f64) {
        if self.instant(time) > Instant::now() {
            sleep_until(self.instant(time)).await;
        }
    }

    pub async fn wait(self, length: f64) {
        if length > 0.0 {
            sleep(self.timeout.mul_f64(length)).await;
        }
    }
}
