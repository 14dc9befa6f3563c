//! Worlds whose backend is several replicas, of which some or all have the incident.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use fastrand::Rng;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::Registry;

use super::{Answers, Verdict, World, Yardstick, arrivals, callers, replica};
use crate::sim::{
    Backend, Guarded, bare_timeout,
    clock::{Clock, simulate},
    guarded,
};

#[derive(Clone, Debug)]
pub struct Set {
    /// Its server and its rate are those of one replica.
    pub world: World,
    pub replicas: usize,
    pub sick: usize,
    pub is_idempotent: bool,
    pub is_hedged: bool,
}

impl Set {
    pub fn draw(seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed.rotate_left(32)).fork();
        let replicas = dice.u8(2..=6);
        let sick = [1, 1, dice.u8(1..=replicas), replicas][usize::from(dice.u8(..4))];
        let is_idempotent = dice.bool();
        Self {
            world: World::draw(seed),
            replicas: replicas.into(),
            sick: sick.into(),
            is_idempotent,
            is_hedged: is_idempotent && dice.bool(),
        }
    }

    /// Compares a balanced command with round robin under a bare timeout, and describes the result.
    pub fn judge(&self) -> (Verdict, String) {
        let bare = self.play(|backends, timeout| bare_timeout(round_robin(backends), timeout));
        let yardstick = Yardstick {
            world: self.world.clone(),
            bare,
            hindsight: bare,
        };
        let verdict = yardstick.verdict(self.play(|all, timeout| self.balanced(all, timeout)));
        let Self {
            replicas,
            sick,
            is_idempotent,
            is_hedged,
            ..
        } = self;
        let own =
            format!("{sick} of {replicas} sick, idempotent {is_idempotent}, hedged {is_hedged}");
        (verdict, format!("{}; {own}", yardstick.describe(verdict)))
    }

    fn balanced(&self, backends: Vec<Backend>, timeout: Duration) -> Guarded {
        let addresses = (1..=backends.len()).map(|port| format!("replica:{port}"));
        let command = Registry::adaptive().command_with("backend", |it| {
            it.timeout(timeout)
                .replicas(addresses)
                .hedge(self.is_hedged)
        });
        let (command, is_idempotent) = (command.unwrap(), self.is_idempotent);
        let replicas = command.balance(move |address| {
            let port: usize = address.to_string()["replica:".len()..].parse()?;
            Ok(backends[port - 1].clone())
        });
        guarded(
            command
                .layer()
                .layer(replicas.idempotent_if(move |_| is_idempotent)),
        )
    }

    fn play(&self, guard: impl Fn(Vec<Backend>, Duration) -> Guarded) -> Answers {
        let world = &self.world;
        // Arrivals follow the rate and the capacity of the whole set.
        let mut whole = world.clone();
        whole.rate *= self.replicas as f64;
        whole.server.latency /= self.replicas as f64;
        let visits = simulate(world.seed, async {
            let clock = Clock::starting_at(0.0, world.timeout);
            let backends = Vec::from_iter((0..self.replicas).map(|number| {
                let mut incident = world.incident.clone();
                incident.troubles.retain(|_| number < self.sick);
                replica::start(world.server, incident, clock)
            }));
            let clients = (0..world.clients).map(|_| guard(backends.clone(), clock.timeout));
            let (clients, neighbours) = (clients.collect(), round_robin(backends.clone()));
            callers::call(
                arrivals::of(&whole),
                world.habit,
                clients,
                neighbours,
                clock,
            )
            .await
        });
        Answers::count(world, &visits)
    }
}

fn round_robin(backends: Vec<Backend>) -> Backend {
    let (backends, turn) = (Arc::<[_]>::from(backends), Arc::new(AtomicUsize::new(0)));
    Backend::new(service_fn(move |request| {
        let backend = &backends[turn.fetch_add(1, Relaxed) % backends.len()];
        backend.clone().oneshot(request)
    }))
}
