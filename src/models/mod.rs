//! Runs the real layers under loom, which tries each interleaving of their locks, atomics and
//! threads. A lost wake-up shows as a deadlock. `tests/loom.sh` runs these.

mod breaker;
mod pool;
mod semaphore;

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake},
    time::Duration,
};

use futures_util::FutureExt;
use loom::{sync::Notify, thread};

use crate::{error::Error, judge::ErrorKind};

/// How often one schedule may interrupt a running thread. Each more multiplies the time.
const PREEMPTIONS: usize = 3;
/// In words. loom's default is too small for an unoptimised build.
const STACK_SIZE: usize = 1 << 15;

/// Checks `model` on a paused clock, which only [`advance`] moves.
fn check(model: fn()) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    // All of loom's threads take turns on this one.
    let _runtime = runtime.enter();
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(PREEMPTIONS);
    checker.max_branches = 10_000;
    checker.check(move || {
        crate::support::loom_sync::forget_sleepers();
        spawn(model).join().unwrap();
    });
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    let builder = thread::Builder::new().stack_size(STACK_SIZE);
    builder.spawn(work).unwrap()
}

fn advance(time: Duration) {
    // Its first poll moves the clock.
    tokio::time::advance(time).now_or_never();
}

struct Unpark(Notify);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

/// Parks this thread until `call` ends.
fn finish(call: impl Future<Output = Result<(), Error>>) -> Result<(), ErrorKind> {
    let (mut call, unpark) = (pin!(call), Arc::new(Unpark(Notify::new())));
    let waker = unpark.clone().into();
    loop {
        match call.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return result.map_err(|error| error.kind()),
            Poll::Pending => unpark.0.wait(),
        }
    }
}
