//! The locks, atomics and threads of the breaker and the bulkheads. The model checker swaps in
//! its own.

#[cfg(not(all(test, hystrix_loom)))]
pub(crate) use std::{
    sync::{Condvar, Mutex, MutexGuard, atomic},
    thread,
};

#[cfg(all(test, hystrix_loom))]
pub(crate) use super::loom_sync::{Condvar, Mutex, MutexGuard, atomic, lock, thread};

/// Ignores poisoning: one caller's panic must not fail every later call.
#[cfg(not(all(test, hystrix_loom)))]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
