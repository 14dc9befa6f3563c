//! One run of a row: its callers, its backend and its score. It is handed the time, in seconds.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use fastrand::Rng;

use super::table::{Load, Row, Score, Trouble};

pub const TIMEOUT: f64 = 1.0;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub at: f64,
    pub is_critical: bool,
    /// What the backend will do with it, apart from any queue.
    fate: Fate,
}

impl Call {
    pub fn made_at(self, at: f64) -> Self {
        Self { at, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
enum Fate {
    Takes(f64),
    Fails,
    Hangs,
}

#[derive(Clone, Copy, Debug)]
pub enum Answer {
    SuccessAt(f64),
    Failure,
    Never,
}

pub struct Run {
    row: Row,
    /// Multiplies the rate of calls or, where the row has workers, their number.
    size: f64,
    random: Rng,
    pub start: f64,
    end: f64,
    outage: f64,
    outage_fate: Fate,
    last_arrival: f64,
    left_in_burst: usize,
    workers: usize,
    /// When each worker is next free, from the start.
    free_at: BinaryHeap<Reverse<Duration>>,
    has_restarted: bool,
    /// The score is the first over the second.
    achieved: f64,
    possible: f64,
}

impl Run {
    pub fn new(row: Row, size: f64, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (pace, workers) = match row.load {
            Load::Trickle(_) => (1.0 / size.min(1.0), 0),
            Load::Over { workers, .. } => (1.0, (workers * size).ceil() as usize),
            _ => (1.0, 0),
        };
        let outage = match row.trouble {
            Trouble::Back | Trouble::BackCold => 20.0 + 10.0 * random.f64(),
            _ => 0.0,
        };
        let healthy = if row.is_cold {
            0.0
        } else {
            (5.0 * pace).max(100.0 * row.latency)
        };
        let start = -outage - healthy;
        Self {
            row,
            size,
            random,
            start,
            end: row.length * pace,
            outage,
            outage_fate: if seed.is_multiple_of(2) {
                Fate::Fails
            } else {
                Fate::Hangs
            },
            last_arrival: start,
            left_in_burst: 0,
            workers,
            free_at: (0..workers).map(|_| Reverse(Duration::ZERO)).collect(),
            has_restarted: false,
            achieved: 0.0,
            possible: 0.0,
        }
    }

    /// Callers come at random, and do not wait for each other.
    pub fn next_call(&mut self) -> Option<Call> {
        let size = self.size;
        let wait = -(1.0 - self.random.f64()).ln();
        self.last_arrival += match self.row.load {
            Load::Rate(rate) | Load::Trickle(rate) => wait / (rate * size),
            Load::Over { times, .. } => {
                let times = if self.last_arrival < -self.outage {
                    0.5
                } else {
                    times
                };
                wait / (times * self.capacity())
            }
            Load::Bursts(calls) => {
                let is_over = self.left_in_burst == 0;
                if is_over {
                    self.left_in_burst = (calls * size) as usize;
                }
                self.left_in_burst -= 1;
                f64::from(is_over)
            }
        };
        let at = self.last_arrival;
        (at < self.end).then(|| Call {
            at,
            is_critical: self.row.score == Score::CriticalServed && self.random.u8(..7) == 0,
            fate: self.fate(at),
        })
    }

    fn fate(&mut self, at: f64) -> Fate {
        let (spread, draw) = (0.5 + self.random.f64(), self.random.f64());
        let usual = self.row.latency * spread;
        match self.row.trouble {
            _ if at < -self.outage => Fate::Takes(usual),
            _ if at < 0.0 => self.outage_fate,
            Trouble::SlowTenth(slow) if draw < 0.1 => Fate::Takes(slow * spread),
            Trouble::Slower(times) => Fate::Takes(usual * times),
            Trouble::Fails(share) if draw < share => Fate::Fails,
            Trouble::Hangs(share) if draw < share => Fate::Hangs,
            _ => Fate::Takes(usual),
        }
    }

    fn capacity(&self) -> f64 {
        self.workers as f64 / self.row.latency
    }

    /// When a worker joins a backend that is warming up. A tenth are there from the start.
    fn warm_at(&self, worker: usize) -> f64 {
        let share = worker as f64 / self.workers as f64;
        self.end * ((share - 0.1) / 0.9).max(0.0)
    }

    fn workers_at(&self, now: f64) -> usize {
        let is_there =
            |&worker: &usize| self.row.trouble != Trouble::BackCold || self.warm_at(worker) <= now;
        (0..self.workers).filter(is_there).count()
    }

    /// Workers take calls in order, and finish those whose callers have left.
    pub fn send(&mut self, call: Call, now: f64) -> Answer {
        let service = match call.fate {
            Fate::Takes(service) => service,
            Fate::Fails => return Answer::Failure,
            Fate::Hangs => return Answer::Never,
        };
        if self.workers == 0 {
            return Answer::SuccessAt(now + service);
        }
        if self.row.trouble == Trouble::BackCold && now >= 0.0 && !self.has_restarted {
            self.restart();
        }
        let first_free = self.start + self.free_at.peek().expect("a worker").0.as_secs_f64();
        if first_free > now && self.row.trouble == Trouble::RefusesExcess {
            return Answer::Failure;
        }
        let done = first_free.max(now) + service;
        self.free_at.pop();
        self.free_from(done);
        Answer::SuccessAt(done)
    }

    fn free_from(&mut self, time: f64) {
        let since_start = Duration::from_secs_f64(time - self.start);
        self.free_at.push(Reverse(since_start));
    }

    fn restart(&mut self) {
        self.has_restarted = true;
        self.free_at.clear();
        for worker in 0..self.workers {
            self.free_from(self.warm_at(worker));
        }
    }

    /// Counts a call that its caller has had an answer to, or an error, at `now`.
    pub fn record(&mut self, call: Call, was_sent: bool, is_served: bool, now: f64) {
        let waited = now - call.at;
        let fits = |limit: f64| matches!(call.fate, Fate::Takes(service) if service <= limit);
        let (achieved, possible) = match self.row.score {
            Score::Answers | Score::QuickAnswers => {
                let (from, limit) = self.answers_that_count();
                let counts = is_served && waited <= limit && (from..self.end).contains(&now);
                (f64::from(counts), 0.0)
            }
            _ if call.at < 0.0 => return,
            Score::CriticalServed if !call.is_critical => return,
            Score::Served | Score::CriticalServed => (is_served.into(), fits(TIMEOUT).into()),
            Score::NotSent => (f64::from(!was_sent), 1.0),
            Score::WaitingSpared => ((TIMEOUT - waited).max(0.0), TIMEOUT),
        };
        self.achieved += achieved;
        self.possible += possible;
    }

    /// From when, and within how long.
    fn answers_that_count(&self) -> (f64, f64) {
        match self.row.score {
            Score::QuickAnswers => (10.0 * TIMEOUT, (3.0 * self.row.latency).min(TIMEOUT)),
            _ => (0.0, TIMEOUT),
        }
    }

    /// From 0 to 100: a share of the best that any guard could do.
    pub fn score(&mut self) -> f64 {
        if let (Score::Answers | Score::QuickAnswers, Load::Over { times, .. }) =
            (self.row.score, self.row.load)
        {
            let (from, limit) = self.answers_that_count();
            let mut draw = || self.row.latency * (0.5 + self.random.f64());
            let quick_enough = (0..10_000).filter(|_| draw() <= limit).count() as f64 / 10_000.0;
            let moments = (0..1000).map(|step| from + (self.end - from) * f64::from(step) / 1000.0);
            let busy = moments
                .map(|now| self.most_busy_workers(now, times))
                .sum::<f64>()
                / 1000.0;
            self.possible = busy / self.row.latency * (self.end - from) * quick_enough;
        }
        (100.0 * self.achieved / self.possible).min(100.0)
    }

    fn most_busy_workers(&self, now: f64, times: f64) -> f64 {
        let (workers, offered) = (self.workers_at(now), times * self.workers as f64);
        if self.row.trouble != Trouble::RefusesExcess {
            return offered.min(workers as f64);
        }
        // With no queue, workers idle between calls. Erlang's B formula gives the share refused.
        let next = |refused: f64, worker| offered * refused / (worker as f64 + offered * refused);
        offered * (1.0 - (1..=workers).fold(1.0, next))
    }
}
