//! How a backend divides itself among its calls. It is handed the time, and knows no troubles
//! but its pauses.

use std::collections::{BTreeMap, VecDeque};

use tokio::sync::oneshot;

/// The least of its cores that a thrashing backend still puts to use.
const WORST_EFFICIENCY: f64 = 0.3;

/// Unless it says otherwise, a backend finishes a call whose caller has left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Capacity {
    Unlimited,
    /// Calls wait in order for a worker, without bound.
    Queues {
        workers: usize,
    },
    /// The same, but a worker passes over a call whose caller has left.
    SkipsAbandoned {
        workers: usize,
    },
    /// A call fails at once if so many wait already.
    Sheds {
        workers: usize,
        queue: usize,
    },
    /// All calls run at once, and share the cores equally.
    Shares {
        cores: usize,
    },
    /// The same, and past so many calls it gets less done in all: half at three times as many.
    Thrashes {
        cores: usize,
        past: usize,
    },
}

impl Capacity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unlimited => "backend: has no limit",
            Self::Queues { .. } => "backend: queues",
            Self::SkipsAbandoned { .. } => "backend: skips abandoned calls",
            Self::Sheds { .. } => "backend: sheds",
            Self::Shares { .. } => "backend: shares its cores",
            Self::Thrashes { .. } => "backend: thrashes",
        }
    }

    /// How many calls it runs at full speed.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Unlimited => None,
            Self::Queues { workers }
            | Self::SkipsAbandoned { workers }
            | Self::Sheds { workers, .. } => Some(workers),
            Self::Shares { cores } | Self::Thrashes { cores, .. } => Some(cores),
        }
    }

    /// Enough calls to keep it busy, and few enough that none waits long.
    pub fn best_limit(self) -> usize {
        self.width()
            .map_or(usize::MAX, |width| width + width / 4 + 1)
    }

    fn most_running(self) -> usize {
        match self {
            Self::Shares { .. } | Self::Thrashes { .. } => usize::MAX,
            _ => self.width().unwrap_or(usize::MAX),
        }
    }

    /// The work that each running call gets done in a unit of time.
    fn speed(self, running: usize) -> f64 {
        let per_core = |cores: usize| (running as f64 / cores as f64).max(1.0);
        match self {
            Self::Shares { cores } => 1.0 / per_core(cores),
            Self::Thrashes { cores, past } => {
                let efficiency = 2.0 / (1.0 + running as f64 / past as f64);
                efficiency.clamp(WORST_EFFICIENCY, 1.0) / per_core(cores)
            }
            _ => 1.0,
        }
    }
}

pub struct Job {
    /// How much work it is, given the time at which it begins.
    pub work: Box<dyn FnOnce(f64) -> f64 + Send>,
    /// Dropped if the job is shed.
    pub done: oneshot::Sender<()>,
}

pub struct Machine {
    capacity: Capacity,
    /// When each pause that is not over begins and ends.
    pauses: VecDeque<(f64, f64)>,
    time: f64,
    /// The work that a job would have got done, had it been running from the start.
    progress: f64,
    /// Keyed by the progress at which each is done, and a serial number. The bits of positive
    /// floats sort as the floats do.
    running: BTreeMap<(u64, u64), oneshot::Sender<()>>,
    begun: u64,
    waiting: VecDeque<Job>,
}

impl Machine {
    pub fn new(capacity: Capacity, pauses: Vec<(f64, f64)>) -> Self {
        Self {
            capacity,
            pauses: pauses.into(),
            time: 0.0,
            progress: 0.0,
            running: BTreeMap::new(),
            begun: 0,
            waiting: VecDeque::new(),
        }
    }

    pub fn accept(&mut self, job: Job, now: f64) {
        self.advance(now);
        if !matches!(self.capacity, Capacity::Sheds { queue, .. } if self.waiting.len() >= queue) {
            self.waiting.push_back(job);
            self.begin_jobs();
        }
    }

    /// When a job will next end, or a pause begin or end, if no other job comes.
    pub fn next_event(&self) -> f64 {
        let pause = match self.pauses.front() {
            Some(&(begins, ends)) if begins <= self.time => return ends,
            Some(&(begins, _)) => begins,
            None => f64::INFINITY,
        };
        pause.min(self.next_job_ends())
    }

    /// Plays out each event up to `now` at its exact time, so that no capacity is lost to a
    /// timer's rounding.
    pub fn advance(&mut self, now: f64) {
        while self.next_event() <= now {
            let (event, was_paused) = (self.next_event(), self.is_paused());
            let ends_a_job = !was_paused && event == self.next_job_ends();
            self.work_until(event);
            if was_paused {
                self.pauses.pop_front();
            } else if ends_a_job && let Some((_, done)) = self.running.pop_first() {
                // Its caller may have left.
                let _ = done.send(());
                self.begin_jobs();
            }
        }
        self.work_until(now);
    }

    fn is_paused(&self) -> bool {
        self.pauses
            .front()
            .is_some_and(|pause| pause.0 <= self.time)
    }

    fn next_job_ends(&self) -> f64 {
        self.running
            .keys()
            .next()
            .map_or(f64::INFINITY, |&(done_at, _)| {
                let left = (f64::from_bits(done_at) - self.progress).max(0.0);
                self.time + left / self.capacity.speed(self.running.len())
            })
    }

    fn work_until(&mut self, time: f64) {
        if !self.is_paused() {
            self.progress += (time - self.time) * self.capacity.speed(self.running.len());
        }
        self.time = time;
    }

    fn begin_jobs(&mut self) {
        while self.running.len() < self.capacity.most_running()
            && let Some(job) = self.waiting.pop_front()
        {
            if matches!(self.capacity, Capacity::SkipsAbandoned { .. }) && job.done.is_closed() {
                continue;
            }
            let done_at = self.progress + (job.work)(self.time);
            self.begun += 1;
            self.running
                .insert((done_at.to_bits(), self.begun), job.done);
        }
    }
}
