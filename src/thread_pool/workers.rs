//! A pool's threads: starting them, handing them jobs, and retiring them.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, PoisonError},
};

use super::{
    ThreadPoolSnapshot,
    job::Job,
    slots::{Admitted, JobId, Sizes, Slots, Slotted},
};
use crate::{
    call::Admission,
    context::{Queued, Transfer},
    error::{Error, Knob, Reason},
    judge::ErrorKind,
    metrics::{COUNT_BUCKETS, Peak, Tally},
    settings::{Property, Resolved, table},
    support::{
        Id, Timestamp,
        sync::{Condvar, Mutex, MutexGuard, lock, thread},
    },
    waiting_room::Caller,
};

/// The indexes of the counters in [`Workers::counts`].
pub(super) const EXECUTED: usize = 0;
pub(super) const REJECTED: usize = 1;

type BoxedJob = Box<dyn Job>;
type LockedPool<'a> = MutexGuard<'a, PoolState>;

pub(super) struct Workers {
    pub(super) name: Arc<str>,
    pub(super) admission: Admission,
    state: Mutex<PoolState>,
    counts: Tally<2, COUNT_BUCKETS>,
    busy: Peak,
}

struct PoolState {
    settings: Resolved,
    slots: Slots<BoxedJob>,
    threads: usize,
    most_threads: usize,
    threads_ever: u64,
    /// Sleeping threads. The last to sleep is woken first, so that spare ones reach the keep-alive.
    asleep: Vec<Arc<Condvar>>,
    /// The last handle is gone.
    closed: bool,
}

impl Workers {
    pub(super) fn new(name: Arc<str>, settings: Resolved) -> Self {
        let (now, window) = (Timestamp::now(), settings.get(&table::POOL_WINDOW));
        let state = PoolState {
            slots: Slots::new(sizes(&settings)),
            settings,
            threads: 0,
            most_threads: 0,
            threads_ever: 0,
            asleep: Vec::new(),
            closed: false,
        };
        Self {
            name,
            admission: Admission::new(ErrorKind::ThreadPoolRejected),
            state: Mutex::new(state),
            counts: Tally::new(now, window),
            busy: Peak::new(now, window),
        }
    }

    pub(super) fn configure(self: &Arc<Self>, settings: Resolved) {
        let (now, window) = (Timestamp::now(), settings.get(&table::POOL_WINDOW));
        self.counts.set_window(now, window);

        let mut state = lock(&self.state);
        self.busy.set_window(now, window, state.slots.running);
        if state.settings == settings {
            return;
        }
        state.slots.resize(sizes(&settings));
        state.settings = settings;
        state.wake_all();
        self.find_threads(&mut state);
    }

    /// Wakes or starts a thread for each job that has got a slot.
    fn find_threads(self: &Arc<Self>, state: &mut PoolState) {
        while state.lacks_a_thread() {
            if let Some(sleeper) = state.asleep.pop() {
                sleeper.notify_one();
            } else if self.spawn(state).is_err() {
                // The jobs stay ready, and the existing threads will take them.
                return;
            }
        }
    }

    /// Lets the threads finish what was admitted, and then end.
    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        state.wake_all();
    }

    /// Admits `job`, and says when its caller is to [give up](Self::give_up), if ever.
    pub(super) fn submit(
        self: &Arc<Self>,
        key: Option<Id>,
        job: BoxedJob,
        queued: &Queued,
    ) -> Result<(JobId, Option<Timestamp>), Error> {
        let (now, needed) = (Timestamp::now(), self.admission.pace.needed());
        let caller = Caller {
            key,
            ..Caller::current(now)
        };
        let mut state = lock(&self.state);
        let queued_before = state.slots.queued();
        let id = match state.slots.admit(now, caller, needed, job) {
            Ok(Admitted::Slot(id)) => id,
            Ok(Admitted::Queue(stay, displaced)) => {
                if let Some(other) = displaced {
                    other.refuse(self.reject_as_full(state, None, None));
                }
                let until = Some(stay.until).filter(|&until| until != Timestamp::NEVER);
                return Ok((JobId::Queued(stay.ticket), until));
            }
            Err(job) => return Err(self.reject_as_full(state, Some(job), key)),
        };
        if state.slots.queued() == queued_before {
            queued.end_wait(now);
        }
        if !state.lacks_a_thread() {
            return Ok((id, None));
        }
        if let Some(sleeper) = state.asleep.pop() {
            drop(state);
            sleeper.notify_one();
        } else if let Err(error) = self.spawn(&mut state) {
            let job = state.slots.withdraw(id);
            return Err(self.reject(state, job, Reason::source(error)));
        }
        Ok((id, None))
    }

    /// Rejects a job that has waited for as long as it may, unless it has begun.
    pub(super) fn give_up(self: &Arc<Self>, id: JobId) -> Option<Error> {
        let job = self.withdraw(id)?;
        Some(self.reject_as_full(lock(&self.state), Some(job), None))
    }

    fn reject_as_full(
        &self,
        state: LockedPool<'_>,
        job: Option<BoxedJob>,
        key: Option<Id>,
    ) -> Error {
        let (pool, threads) = (self.name.clone(), state.slots.sizes.threads);
        let (queue, size) = (state.slots.sizes.queue, state.size_setting());
        let reason = if state.slots.is_full() {
            Reason::PoolFull {
                pool,
                threads,
                queue,
                size,
            }
        } else if state.slots.has_its_share(key) {
            Reason::PoolShareTaken {
                pool,
                threads,
                size,
            }
        } else {
            Reason::PoolBehind {
                pool,
                threads,
                size,
            }
        };
        self.reject(state, job, reason)
    }

    fn reject(&self, state: LockedPool<'_>, job: Option<BoxedJob>, reason: Reason) -> Error {
        // A job holds the user's values, whose destructors must not run under the lock.
        drop(state);
        drop(job);
        self.counts.add(Timestamp::now(), REJECTED, 1);
        Error::refusal(ErrorKind::ThreadPoolRejected, reason)
    }

    pub(super) fn check_upload(&self, transfer: &Transfer) -> Result<(), Error> {
        let state = lock(&self.state);
        let threads = state.slots.sizes.threads;
        let knob = Knob::Setting(state.size_setting());
        drop(state);
        self.admission.check_upload(transfer, threads, knob)
    }

    /// Takes a job out of the queue, unless it has begun.
    pub(super) fn withdraw(self: &Arc<Self>, id: JobId) -> Option<BoxedJob> {
        let mut state = lock(&self.state);
        let job = state.slots.withdraw(id);
        self.find_threads(&mut state);
        job
    }

    fn spawn(self: &Arc<Self>, state: &mut PoolState) -> io::Result<()> {
        // A thread's name cannot hold a NUL.
        let pool = self.name.replace('\0', "");
        let name = format!("hystrix-{pool}-{}", state.threads_ever + 1);
        let workers = self.clone();
        thread::Builder::new()
            .name(name)
            .spawn(move || workers.work())?;
        state.threads_ever += 1;
        state.threads += 1;
        state.most_threads = state.most_threads.max(state.threads);
        Ok(())
    }

    fn work(self: &Arc<Self>) {
        let signal = Arc::new(Condvar::new());
        while let Some(mut slotted) = self.next_job(&signal) {
            let counter = slotted.job.run(self, slotted.arrival);
            let now = Timestamp::now();
            if let Some(counter) = counter {
                self.counts.add(now, counter, 1);
            }
            // The slot is free before the caller can see the result and call again.
            let mut state = lock(&self.state);
            self.busy.advance(now, || state.slots.running);
            state.slots.finish(slotted.key);
            drop(state);
            // If the caller has left, this drops the response, and that may panic too.
            let _ = catch_unwind(AssertUnwindSafe(|| slotted.job.deliver()));
        }
    }

    /// Sleeps until a job can start. `None` when this thread is to retire.
    fn next_job(self: &Arc<Self>, signal: &Arc<Condvar>) -> Option<Slotted<BoxedJob>> {
        let mut state = lock(&self.state);
        let mut has_idled = false;
        loop {
            if let Some(job) = state.slots.start() {
                self.busy.enter(Timestamp::now(), state.slots.running);
                // More jobs may be ready, since the end of one call can raise several keys' shares.
                self.find_threads(&mut state);
                return Some(job);
            }
            if has_idled || state.closed || state.threads > state.slots.sizes.threads {
                state.threads -= 1;
                return None;
            }
            state.asleep.push(signal.clone());
            let keep_alive = state.settings.get(&table::KEEP_ALIVE);
            let (guard, wait) = signal
                .wait_timeout(state, keep_alive)
                .unwrap_or_else(PoisonError::into_inner);
            state = guard;
            // Whoever wakes a thread takes it off the list.
            if let Some(index) = state.asleep.iter().position(|it| Arc::ptr_eq(it, signal)) {
                state.asleep.remove(index);
                has_idled = wait.timed_out();
            }
        }
    }

    pub(super) fn snapshot(&self) -> ThreadPoolSnapshot {
        let now = Timestamp::now();
        let counts = self.counts.read(now);
        let state = lock(&self.state);
        ThreadPoolSnapshot {
            name: self.name.clone(),
            active: state.slots.running + state.slots.startable(),
            peak_active: self.busy.read(now, state.slots.running),
            queued: state.slots.queued(),
            threads: state.threads,
            most_threads: state.most_threads,
            maximum_size: state.slots.sizes.threads,
            queue_size: state.slots.sizes.queue,
            rolling_executed: counts.rolling[EXECUTED],
            rolling_rejected: counts.rolling[REJECTED],
            total_executed: counts.total[EXECUTED],
            total_rejected: counts.total[REJECTED],
            settings: state.settings.clone(),
        }
    }
}

fn sizes(settings: &Resolved) -> Sizes {
    Sizes {
        threads: settings.threads(),
        queue: settings.queue_size(),
        is_queue_measured: settings.is_queue_measured(),
    }
}

impl PoolState {
    /// The setting that gives the number of threads.
    fn size_setting(&self) -> &'static Property {
        if self.slots.sizes.threads > self.settings.get(&table::CORE_SIZE) {
            &table::MAXIMUM_SIZE
        } else {
            &table::CORE_SIZE
        }
    }

    /// Whether more jobs can start than there are idle threads awake to take them.
    fn lacks_a_thread(&self) -> bool {
        self.slots.startable() > self.threads - self.slots.running - self.asleep.len()
    }

    fn wake_all(&mut self) {
        for sleeper in self.asleep.drain(..) {
            sleeper.notify_one();
        }
    }
}
