//! Who comes to a world, and when. It is the same under every guard.

use std::ops::Range;

use fastrand::Rng;

use super::{Stranger, Trouble, World};

const BURST_PERIOD: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at: f64,
    pub who: Caller,
    /// Decides its client, and the ids of its requests.
    pub seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Caller {
    Ordinary,
    Stranger(Stranger),
    Neighbour,
}

/// In order of time.
pub fn of(world: &World) -> Vec<Arrival> {
    let (incident, usual) = (&world.incident, world.rate);
    let capacity = world.server.most_answers().unwrap_or(usual);
    let calls_each = world.habit.calls_at_once();
    let mut random = Rng::with_seed(!world.seed).fork();
    let mut arrivals = Vec::new();
    let mut add = |who, times: Vec<f64>| arrivals.extend(times.into_iter().map(|at| (at, who)));

    let rate = |time| incident.rate(time, usual, capacity) / calls_each as f64;
    add(
        Caller::Ordinary,
        poisson(&mut random, 0.0..incident.world_ends(), rate),
    );
    for &trouble in &incident.troubles {
        let mut steady = |rate| poisson(&mut random, incident.begins..incident.ends(), |_| rate);
        match trouble {
            Trouble::Strangers { times, who } => add(Caller::Stranger(who), steady(times * usual)),
            Trouble::Neighbour { load } => add(Caller::Neighbour, steady(load * capacity)),
            Trouble::Bursts { calls } => {
                for at in incident.every(BURST_PERIOD) {
                    add(Caller::Ordinary, vec![at; calls / calls_each]);
                }
            }
            _ => {}
        }
    }

    arrivals.sort_by(|a, b| a.0.total_cmp(&b.0));
    let with_seed = |(at, who)| Arrival {
        at,
        who,
        seed: random.u64(..),
    };
    arrivals.into_iter().map(with_seed).collect()
}

/// Independent times within `span`, at a rate that may change.
fn poisson(random: &mut Rng, span: Range<f64>, rate: impl Fn(f64) -> f64) -> Vec<f64> {
    let next = |&last: &f64| Some(last - (1.0 - random.f64()).ln() / rate(last));
    let times = std::iter::successors(Some(span.start), next).skip(1);
    times.take_while(|&time| time < span.end).collect()
}
