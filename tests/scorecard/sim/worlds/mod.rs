//! Worlds drawn at random, so that a policy can be judged on some that it was not tuned on.
//!
//! A world has ordinary callers, a backend, and an incident of one or two troubles. Times are in
//! timeouts, and rates are in calls per timeout.

mod arrivals;
mod callers;
mod draw;
mod hindsight;
mod incident;
mod machine;
mod replica;
mod sets;
mod verdict;

use std::time::Duration;

pub use self::{
    callers::{Ending, Habit, Visit},
    incident::{Incident, Stranger, Trouble},
    machine::Capacity,
    replica::{Costs, Server},
    sets::Set,
    verdict::{Answers, Summary, Verdict, Yardstick},
};
use super::{
    Backend, Guard, Guarded,
    clock::{Clock, simulate},
};

#[derive(Clone, Debug)]
pub struct World {
    pub seed: u64,
    pub timeout: Duration,
    /// The ordinary callers' usual rate.
    pub rate: f64,
    pub habit: Habit,
    /// The callers are spread over this many processes, each with a guard of its own.
    pub clients: usize,
    pub server: Server,
    pub incident: Incident,
}

impl World {
    /// What the ordinary callers get from `guard`.
    pub fn play(&self, guard: Guard) -> Vec<Visit> {
        self.play_clients(self.clients, |backend, clock| guard(backend, clock.timeout))
    }

    /// What they get from one limit for all clients, set by someone who knows the backend.
    pub fn play_with_hindsight(&self) -> Vec<Visit> {
        let limit = self.server.capacity.best_limit();
        self.play_clients(1, |backend, clock| hindsight::guard(backend, limit, clock))
    }

    fn play_clients(
        &self,
        clients: usize,
        guard: impl Fn(Backend, Clock) -> Guarded,
    ) -> Vec<Visit> {
        simulate(self.seed, async {
            let clock = Clock::starting_at(0.0, self.timeout);
            let backend = replica::start(self.server, self.incident.clone(), clock);
            let clients = (0..clients)
                .map(|_| guard(backend.clone(), clock))
                .collect();
            callers::call(arrivals::of(self), self.habit, clients, backend, clock).await
        })
    }

    /// A name for each of its features, to tell which kinds of world a guard does badly in.
    pub fn kinds(&self) -> Vec<&'static str> {
        let mut kinds: Vec<_> = self.incident.troubles.iter().map(Trouble::name).collect();
        kinds.extend([self.server.capacity.name(), self.habit.name()]);
        kinds.extend((self.clients > 1).then_some("callers: in several processes"));
        kinds.extend((self.incident.begins == 0.0).then_some("trouble: from a cold start"));
        kinds
    }
}
