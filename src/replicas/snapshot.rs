//! A plain copy of each replica's figures.

use std::{fmt, time::Duration};

use super::{
    ReplicaSet,
    replica::{ATTEMPTS, FAILURES, HEDGES, Rating},
};
use crate::{settings::Address, support::Timestamp};

/// A replica that costs this many times as much as the best is said to be left out.
const LEFT_OUT: f32 = 2.0;

/// One of a command's replicas at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReplicaSnapshot {
    /// Where it is.
    pub address: Address,
    /// Whether it is left out, and why.
    pub state: ReplicaState,
    /// Its share of the attempts of the last ten seconds, from 0 to 1.
    pub share: f64,
    /// The moving average of its good answers' time. `None` until it is known.
    pub latency: Option<Duration>,
    /// Attempts that have not ended.
    pub running: usize,
    /// Its attempts since it joined the list.
    pub attempts: u64,
    /// How many of those failed or timed out.
    pub failures: u64,
    /// How many of those were hedges.
    pub hedges: u64,
}

/// Whether a replica gets its turns. One that does not still gets a trial call now and then, and
/// any calls that the others have no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplicaState {
    /// It is no worse than the others.
    InUse,
    /// Its circuit is open.
    Down,
    /// It fails more often than the others.
    Failing,
    /// It is more than twice as slow as the others.
    Slow,
    /// It runs as many calls as its adaptive limit allows.
    Full,
}

impl ReplicaState {
    /// Every state.
    pub const ALL: &[Self] = &[
        Self::InUse,
        Self::Down,
        Self::Failing,
        Self::Slow,
        Self::Full,
    ];

    /// Its name in Prometheus, such as `in_use`.
    pub fn name(self) -> &'static str {
        match self {
            Self::InUse => "in_use",
            Self::Down => "down",
            Self::Failing => "failing",
            Self::Slow => "slow",
            Self::Full => "full",
        }
    }
}

impl fmt::Display for ReplicaState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().replace('_', " "))
    }
}

impl ReplicaSet {
    pub(crate) fn snapshot(&self, now: Timestamp) -> Vec<ReplicaSnapshot> {
        let (replicas, _) = self.list();
        let up = replicas.iter().filter(|replica| !replica.is_down());
        let typical = typical(up.map(|replica| replica.rating()).collect());
        let counts = Vec::from_iter(replicas.iter().map(|replica| replica.counts.read(now)));
        let all_attempts: u64 = counts.iter().map(|it| it.rolling[ATTEMPTS]).sum();
        let snapshots = replicas.iter().zip(counts).map(|(replica, counts)| {
            let rating = replica.rating();
            let state = match typical {
                Some(it) if !replica.is_down() => state_beside(&rating, &it),
                _ => ReplicaState::Down,
            };
            ReplicaSnapshot {
                address: replica.address.clone(),
                state,
                share: counts.rolling[ATTEMPTS] as f64 / all_attempts.max(1) as f64,
                latency: (rating.latency > 0.0).then(|| Duration::from_secs_f32(rating.latency)),
                running: rating.running,
                attempts: counts.total[ATTEMPTS],
                failures: counts.total[FAILURES],
                hedges: counts.total[HEDGES],
            }
        });
        snapshots.collect()
    }
}

/// What the best of three is likely to be: each figure as a quarter of the replicas have it.
fn typical(ratings: Vec<Rating>) -> Option<Rating> {
    let quartile = |mut values: Vec<f32>| {
        values.sort_by(f32::total_cmp);
        values.get(values.len() / 4).copied().unwrap_or_default()
    };
    let latencies = ratings.iter().map(|it| it.latency);
    Some(Rating {
        latency: quartile(latencies.filter(|&latency| latency > 0.0).collect()),
        failures: quartile(ratings.iter().map(|it| it.failures).collect()),
        ..*ratings.first()?
    })
}

fn state_beside(own: &Rating, typical: &Rating) -> ReplicaState {
    if own.unreliability_beside(typical) >= LEFT_OUT {
        ReplicaState::Failing
    } else if own.slowness_beside(typical) >= LEFT_OUT {
        ReplicaState::Slow
    } else if own.is_full {
        ReplicaState::Full
    } else {
        ReplicaState::InUse
    }
}
