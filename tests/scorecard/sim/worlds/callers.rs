//! What callers do once they have come, and what the ordinary ones get.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use tokio::{sync::Mutex, time::timeout};
use tower::{BoxError, ServiceExt};
use tower_hystrix::ErrorKind;

use super::{
    Stranger,
    arrivals::{Arrival, Caller},
};
use crate::sim::{Backend, Guarded, Request, bare_timeout, clock::Clock};

/// A caller gives up this long after the timeout, whatever its guard does. It allows for the
/// rounding of tokio's timers.
const GRACE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Habit {
    CallsOnce,
    /// After any error it waits about `backoff`, and tries again with a whole timeout.
    Retries {
        tries: usize,
        backoff: f64,
    },
    /// There are only so many callers, and none calls again while it waits for an answer.
    ClosedLoop {
        users: usize,
    },
    /// It makes so many calls together, and has an answer only if all succeed.
    FansOut {
        calls: usize,
    },
}

impl Habit {
    pub fn name(self) -> &'static str {
        match self {
            Self::CallsOnce => "callers: call once",
            Self::Retries { .. } => "callers: retry",
            Self::ClosedLoop { .. } => "callers: in a closed loop",
            Self::FansOut { .. } => "callers: fan out",
        }
    }

    pub fn calls_at_once(self) -> usize {
        match self {
            Self::FansOut { calls } => calls,
            _ => 1,
        }
    }
}

/// What one ordinary caller got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Visit {
    pub at: f64,
    pub took: f64,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Answered,
    Rejected,
    ShortCircuited,
    TimedOut,
    /// Any other error, and any error of another library's guard.
    Failed,
}

pub async fn call(
    arrivals: Vec<Arrival>,
    habit: Habit,
    clients: Vec<Guarded>,
    backend: Backend,
    clock: Clock,
) -> Vec<Visit> {
    let neighbour = bare_timeout(backend, clock.timeout);
    let users: Vec<Arc<Mutex<()>>> = match habit {
        Habit::ClosedLoop { users } => (0..users).map(|_| Arc::default()).collect(),
        _ => Vec::new(),
    };
    let mut visiting = Vec::new();
    for Arrival { at, who, seed } in arrivals {
        clock.wait_until(at).await;
        let mut random = Rng::with_seed(seed);
        // These draws take one number each whatever the counts, so that the later ones agree.
        let mut pick = |count: usize| (random.f64() * count as f64) as usize;
        let (client, user) = (clients[pick(clients.len())].clone(), pick(users.len()));
        match who {
            Caller::Ordinary => {
                // A user who is still waiting misses this turn. Dropping turns, rather than
                // putting them off, leaves the later calls the same under every guard.
                let user = users.get(user).map(|it| it.clone().try_lock_owned());
                let Ok(busy_user) = user.transpose() else {
                    continue;
                };
                visiting.push(tokio::spawn(async move {
                    let ending = visit(habit, client, random, clock).await;
                    drop(busy_user);
                    Visit {
                        at,
                        took: clock.now() - at,
                        ending,
                    }
                }));
            }
            Caller::Stranger(who) => {
                tokio::spawn(attempt(client, seed, Some(who), clock));
            }
            Caller::Neighbour => {
                tokio::spawn(attempt(neighbour.clone(), seed, None, clock));
            }
        }
    }
    let mut visits = Vec::with_capacity(visiting.len());
    for visit in visiting {
        visits.push(visit.await.unwrap());
    }
    visits
}

async fn visit(habit: Habit, client: Guarded, mut random: Rng, clock: Clock) -> Ending {
    match habit {
        Habit::CallsOnce | Habit::ClosedLoop { .. } => {
            attempt(client, random.u64(..), None, clock).await
        }
        Habit::Retries { tries, backoff } => {
            for _ in 1..tries {
                if attempt(client.clone(), random.u64(..), None, clock).await == Ending::Answered {
                    return Ending::Answered;
                }
                clock.wait(backoff * (0.5 + random.f64())).await;
            }
            attempt(client, random.u64(..), None, clock).await
        }
        Habit::FansOut { calls } => {
            let begin = move |_| attempt(client.clone(), random.u64(..), None, clock);
            let endings = futures_util::future::join_all((0..calls).map(begin)).await;
            let error = endings.into_iter().find(|it| *it != Ending::Answered);
            error.unwrap_or(Ending::Answered)
        }
    }
}

async fn attempt(client: Guarded, id: u64, stranger: Option<Stranger>, clock: Clock) -> Ending {
    let patience = match stranger {
        Some(Stranger::Impatient { takes }) => clock.timeout.mul_f64(takes * 2.0 / 3.0),
        _ => clock.timeout + GRACE,
    };
    match timeout(patience, client.oneshot(Request { id, stranger })).await {
        Ok(Ok(())) => Ending::Answered,
        Ok(Err(error)) => ending_of(&error),
        Err(_) => Ending::TimedOut,
    }
}

fn ending_of(error: &BoxError) -> Ending {
    match error.downcast_ref().map(tower_hystrix::Error::kind) {
        Some(ErrorKind::SemaphoreRejected) => Ending::Rejected,
        Some(ErrorKind::ShortCircuited) => Ending::ShortCircuited,
        Some(ErrorKind::Timeout) => Ending::TimedOut,
        _ if error.is::<tower::timeout::error::Elapsed>() => Ending::TimedOut,
        _ => Ending::Failed,
    }
}
