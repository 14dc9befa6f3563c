//! A pool's threads: starting them, handing them jobs, and retiring them.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, PoisonError},
    time::Duration,
};

use super::{
    ThreadPoolSnapshot,
    job::{Job, Ran},
    slots::{Ingress, JobId, Sizes, Slots, Slotted},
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

const EXECUTED: usize = 0;
const REJECTED: usize = 1;

pub(super) struct Workers {
    pub(super) name: Arc<str>,
    pub(super) admission: Admission,
    state: Mutex<PoolState>,
    counts: Tally<2, COUNT_BUCKETS>,
    busy: Peak,
}

struct PoolState {
    settings: Resolved,
    keep_alive: Duration,
    slots: Slots<Box<dyn Job>>,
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
            keep_alive: settings.get(&table::KEEP_ALIVE),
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
        self.busy.set_window(now, window, state.slots.running());
        if state.settings == settings {
            return;
        }
        state.keep_alive = settings.get(&table::KEEP_ALIVE);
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
                // The jobs keep their place for the threads that there are.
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

    /// Also says when the caller is to [give up](Self::give_up), if ever.
    pub(super) fn submit(
        self: &Arc<Self>,
        key: Option<Id>,
        job: Box<dyn Job>,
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
            Ok(Ingress::Slot(id)) => id,
            Ok(Ingress::Queue(stay, displaced)) => {
                if let Some(other) = displaced {
                    let reason = self.why_refused(&state, None);
                    other.refuse(self.reject(state, None, reason));
                }
                let until = Some(stay.until).filter(|&until| until != Timestamp::NEVER);
                return Ok((JobId::Queued(stay.ticket), until));
            }
            Err(job) => {
                let reason = self.why_refused(&state, key);
                return Err(self.reject(state, Some(job), reason));
            }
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
        let state = lock(&self.state);
        let reason = self.why_refused(&state, None);
        Some(self.reject(state, Some(job), reason))
    }

    fn why_refused(&self, state: &PoolState, key: Option<Id>) -> Reason {
        let (pool, threads) = (self.name.clone(), state.slots.max_running());
        let (queue, size) = (state.slots.max_queued(), state.size_setting());
        if state.slots.is_full() {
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
        }
    }

    fn reject(
        &self,
        state: MutexGuard<'_, PoolState>,
        job: Option<Box<dyn Job>>,
        reason: Reason,
    ) -> Error {
        // A job holds the user's values, whose destructors must not run under the lock.
        drop(state);
        drop(job);
        self.counts.add(Timestamp::now(), REJECTED, 1);
        Error::refusal(ErrorKind::ThreadPoolRejected, reason)
    }

    pub(super) fn check_upload(&self, transfer: &Transfer) -> Result<(), Error> {
        let state = lock(&self.state);
        let (threads, knob) = (
            state.slots.max_running(),
            Knob::Setting(state.size_setting()),
        );
        drop(state);
        self.admission.check_upload(transfer, threads, knob)
    }

    /// Takes a job out of the queue, unless it has begun.
    pub(super) fn withdraw(self: &Arc<Self>, id: JobId) -> Option<Box<dyn Job>> {
        let mut state = lock(&self.state);
        let job = state.slots.withdraw(id);
        self.find_threads(&mut state);
        job
    }

    fn spawn(self: &Arc<Self>, state: &mut PoolState) -> io::Result<()> {
        // A thread's name cannot hold a NUL.
        let name = format!(
            "hystrix-{}-{}",
            self.name.replace('\0', ""),
            state.threads_ever + 1
        );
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
        while let Some(Slotted {
            key,
            arrival,
            mut job,
            ..
        }) = self.next_job(&signal)
        {
            let counted_as = match job.run(self, arrival) {
                Ran::Began => Some(EXECUTED),
                Ran::Rejected => Some(REJECTED),
                Ran::Expired => None,
            };
            let now = Timestamp::now();

            if let Some(count) = counted_as {
                self.counts.add(now, count, 1);
            }
            // The slot is free before the caller can see the result and call again.
            let mut state = lock(&self.state);
            self.busy.advance(now, || state.slots.running());
            state.slots.finish(key);
            drop(state);
            // If the caller has left, this drops the response, and that may panic too.
            let _ = catch_unwind(AssertUnwindSafe(|| job.deliver()));
        }
    }

    /// `None` when this thread is to retire.
    fn next_job(self: &Arc<Self>, signal: &Arc<Condvar>) -> Option<Slotted<Box<dyn Job>>> {
        let mut state = lock(&self.state);
        let mut has_idled = false;
        loop {
            if let Some(job) = state.slots.start() {
                self.busy.enter(Timestamp::now(), state.slots.running());
                // One call's end can raise the shares of several keys.
                self.find_threads(&mut state);
                return Some(job);
            }
            if has_idled || state.closed || state.threads > state.slots.max_running() {
                state.threads -= 1;
                return None;
            }
            state.asleep.push(signal.clone());
            let keep_alive = state.keep_alive;
            let (guard, wait) = signal
                .wait_timeout(state, keep_alive)
                .unwrap_or_else(PoisonError::into_inner);
            state = guard;
            // Whoever wakes a thread takes it off the list.
            if let Some(place) = state
                .asleep
                .iter()
                .position(|other| Arc::ptr_eq(other, signal))
            {
                state.asleep.remove(place);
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
            active: state.slots.running() + state.slots.startable(),
            peak_active: self.busy.read(now, state.slots.running()),
            queued: state.slots.queued(),
            threads: state.threads,
            most_threads: state.most_threads,
            maximum_size: state.slots.max_running(),
            queue_size: state.slots.max_queued(),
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
        if self.slots.max_running() > self.settings.get(&table::CORE_SIZE) {
            &table::MAXIMUM_SIZE
        } else {
            &table::CORE_SIZE
        }
    }

    /// Whether more jobs can start than there are idle threads awake to take them.
    fn lacks_a_thread(&self) -> bool {
        self.slots.startable() > self.threads - self.slots.running() - self.asleep.len()
    }

    fn wake_all(&mut self) {
        self.asleep
            .drain(..)
            .for_each(|sleeper| sleeper.notify_one());
    }
}
