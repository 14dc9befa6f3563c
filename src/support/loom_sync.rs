//! What `support::sync` is under loom.

use std::{
    cell::RefCell,
    sync::{
        Arc, LockResult,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

pub(crate) use loom::{
    sync::{Mutex, MutexGuard, atomic},
    thread,
};

/// Code that is not modelled keeps std's mutex, and locks it with the same function.
pub(crate) trait AnyMutex<'a> {
    type Guard;
    fn guard(&'a self) -> Self::Guard;
}

impl<'a, T: 'a> AnyMutex<'a> for Mutex<T> {
    type Guard = MutexGuard<'a, T>;

    fn guard(&'a self) -> Self::Guard {
        self.lock().unwrap()
    }
}

impl<'a, T: 'a> AnyMutex<'a> for std::sync::Mutex<T> {
    type Guard = std::sync::MutexGuard<'a, T>;

    fn guard(&'a self) -> Self::Guard {
        self.lock().unwrap()
    }
}

impl<'a, M: AnyMutex<'a>> AnyMutex<'a> for Arc<M> {
    type Guard = M::Guard;

    fn guard(&'a self) -> Self::Guard {
        M::guard(self)
    }
}

pub(crate) fn lock<'a, M: AnyMutex<'a>>(mutex: &'a M) -> M::Guard {
    mutex.guard()
}

thread_local!(static SLEEPERS: RefCell<Vec<Arc<Sleeper>>> = const { RefCell::new(Vec::new()) });

/// A condition variable whose wait times out when a model says so. loom's own never times out.
pub(crate) struct Condvar(Arc<Sleeper>);

#[derive(Default)]
struct Sleeper {
    signal: loom::sync::Condvar,
    timed_out: AtomicBool,
}

pub(crate) struct Woken(bool);

impl Woken {
    pub(crate) fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    pub(crate) fn new() -> Self {
        let sleeper = Arc::<Sleeper>::default();
        SLEEPERS.with_borrow_mut(|sleepers| sleepers.push(sleeper.clone()));
        Self(sleeper)
    }

    pub(crate) fn notify_one(&self) {
        self.0.signal.notify_one();
    }

    pub(crate) fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        _: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, Woken)> {
        let guard = self.0.signal.wait(guard).unwrap();
        Ok((guard, Woken(self.0.timed_out.swap(false, Relaxed))))
    }
}

pub(crate) fn time_out_sleepers() {
    for sleeper in SLEEPERS.with_borrow(Vec::clone) {
        sleeper.timed_out.store(true, Relaxed);
        sleeper.signal.notify_one();
    }
}

pub(crate) fn forget_sleepers() {
    SLEEPERS.take();
}
