//! One running copy of a backend. It has its own machine and its own incident, so a set of
//! replicas is several of these.

use std::{
    f64::consts::TAU,
    future, io,
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use tokio::{
    sync::{Notify, oneshot},
    time::timeout_at,
};
use tower::service_fn;

use super::{
    Capacity, Incident, Stranger,
    incident::{MOMENT, Mishap},
    machine::{Job, Machine},
};
use crate::sim::{Backend, Request, clock::Clock};

#[derive(Clone, Copy, Debug)]
pub struct Server {
    pub capacity: Capacity,
    /// The mean work of a call.
    pub latency: f64,
    pub costs: Costs,
}

impl Server {
    /// Its highest rate of answers, in good health.
    pub fn most_answers(self) -> Option<f64> {
        Some(self.capacity.width()? as f64 / self.latency)
    }
}

/// How the work of calls varies.
#[derive(Clone, Copy, Debug)]
pub enum Costs {
    /// By half, either way.
    Even,
    Exponential,
    /// The 99th percentile is ten times the median.
    LogNormal,
    /// One in 25 is sixteen times the others.
    RareGiants,
    /// Half are nineteen times the others.
    Bimodal,
}

impl Costs {
    pub const ALL: [Self; 5] = [
        Self::Even,
        Self::Exponential,
        Self::LogNormal,
        Self::RareGiants,
        Self::Bimodal,
    ];

    /// The mean is 1.
    fn draw(self, random: &mut Rng) -> f64 {
        let (even, luck) = (0.5 + random.f64(), random.f64());
        let exponential = -(1.0 - luck).ln();
        match self {
            Self::Even => even,
            Self::Exponential => exponential,
            Self::LogNormal => ((2.0 * exponential).sqrt() * (TAU * even).cos() - 0.5).exp(),
            Self::RareGiants => even * if luck < 0.04 { 10.0 } else { 0.625 },
            Self::Bimodal => even * if luck < 0.5 { 1.9 } else { 0.1 },
        }
    }
}

struct Replica {
    server: Server,
    incident: Arc<Incident>,
    clock: Clock,
    machine: Mutex<Machine>,
    has_new_job: Notify,
}

pub fn start(server: Server, incident: Incident, clock: Clock) -> Backend {
    let replica = Arc::new(Replica {
        machine: Mutex::new(Machine::new(server.capacity, incident.pauses())),
        has_new_job: Notify::new(),
        server,
        incident: Arc::new(incident),
        clock,
    });
    tokio::spawn(replica.clone().keep_working());
    Backend::new(service_fn(move |request| replica.clone().answer(request)))
}

impl Replica {
    async fn keep_working(self: Arc<Self>) {
        loop {
            let next_event = {
                let mut machine = self.machine.lock().unwrap();
                machine.advance(self.clock.now());
                machine.next_event()
            };
            if next_event.is_finite() {
                // Rounding must not wake it just before the event, where it would spin.
                let due = self.clock.instant(next_event) + Duration::from_nanos(10);
                let _ = timeout_at(due, self.has_new_job.notified()).await;
            } else {
                self.has_new_job.notified().await;
            }
        }
    }

    async fn answer(self: Arc<Self>, request: Request) -> io::Result<()> {
        let (clock, mut random) = (self.clock, Rng::with_seed(request.id));
        let (cost, luck) = (self.server.costs.draw(&mut random), random.f64());
        let mishap = match request.stranger {
            None => self.incident.mishap(clock.now(), || random.f64()),
            Some(Stranger::Failing) => Some(Mishap::FailsAfter(MOMENT)),
            Some(Stranger::Slow { takes } | Stranger::Impatient { takes }) => {
                clock.wait(takes * (0.9 + 0.2 * luck)).await;
                return Ok(());
            }
        };
        let fails_after = match mishap {
            Some(Mishap::Hangs) => future::pending().await,
            Some(Mishap::FailsAfter(delay)) => delay,
            None => match self.submit(cost, luck).await {
                Ok(()) => {
                    clock.wait(self.incident.detour(clock.now())).await;
                    return Ok(());
                }
                Err(_shed) => MOMENT,
            },
        };
        clock.wait(fails_after).await;
        Err(io::ErrorKind::ConnectionReset.into())
    }

    fn submit(&self, cost: f64, luck: f64) -> oneshot::Receiver<()> {
        let (incident, usual) = (self.incident.clone(), self.server.latency * cost);
        let work = move |begins| usual * incident.slowness(begins, luck);
        let (done, when_done) = oneshot::channel();
        let job = Job {
            work: Box::new(work),
            done,
        };
        self.machine.lock().unwrap().accept(job, self.clock.now());
        self.has_new_job.notify_one();
        when_done
    }
}
