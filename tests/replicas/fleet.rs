//! Simulated replicas, for tests on the paused clock.

use std::{
    future::pending,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep, sleep_until};
use tower::{Layer, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_hystrix::{
    Command, CommandSettings, Error, Registry,
    replicas::{Address, ReplicaState},
};

use crate::support::random::exponential;
pub use crate::support::times::ms;

/// Half to one and a half times `millis`.
pub fn about(millis: u64) -> Duration {
    ms(millis).mul_f64(0.5 + fastrand::f64())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Read,
    Write,
}

/// What a replica does with an attempt.
#[derive(Clone, Copy)]
pub enum Fate {
    Answers(Duration),
    Fails(Duration),
    RefusesConnection,
    Throttles,
    Hangs,
}

type Fates = Arc<dyn Fn(usize) -> Fate + Send + Sync>;
/// It answers with the number of the replica.
pub type Client = BoxCloneSyncService<Request, usize, Error>;

pub fn addresses(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|it| format!("r{it}:80")).collect()
}

pub fn number_of(address: &Address) -> usize {
    address.name().unwrap()[1..].parse().unwrap()
}

/// An adaptive command with a timeout of 1 s, over replicas that answer in about 20 ms.
pub struct Fleet {
    #[allow(dead_code, reason = "only the tests of some features read it")]
    pub registry: Registry,
    pub command: Command,
    pub client: Client,
    fates: Arc<Mutex<Fates>>,
    /// The replica of each attempt.
    attempts: Arc<Mutex<Vec<usize>>>,
}

/// What a stretch of calls came to.
pub struct Stretch {
    pub answers: Vec<Option<usize>>,
    /// In order of length.
    pub times: Vec<Duration>,
    pub attempts: Vec<usize>,
}

impl Fleet {
    pub fn of(count: usize) -> Self {
        Self::with(|it| it.replicas(addresses(0..count)))
    }

    pub fn with(settings: impl FnOnce(CommandSettings) -> CommandSettings) -> Self {
        fastrand::seed(1);
        let registry = Registry::adaptive();
        let command = registry.command_with("stock", settings).unwrap();
        let fates = Arc::new(Mutex::new(Arc::new(|_| Fate::Answers(about(20))) as Fates));
        let attempts = Arc::new(Mutex::new(Vec::new()));
        let shared = (fates.clone(), attempts.clone());
        let replicas = command.balance(move |address| {
            let (number, (fates, attempts)) = (number_of(address), shared.clone());
            Ok(service_fn(move |_: Request| {
                attempts.lock().unwrap().push(number);
                meet(fates.lock().unwrap()(number), number)
            }))
        });
        let replicas = replicas.idempotent_if(|request| *request == Request::Read);
        let client = Client::new(command.layer().layer(replicas));
        Self {
            registry,
            command,
            client,
            fates,
            attempts,
        }
    }

    pub fn let_all(&self, fate: impl Fn(usize) -> Fate + Send + Sync + 'static) {
        *self.fates.lock().unwrap() = Arc::new(fate);
    }

    /// Replica 0 meets `fate`, and the others are well.
    pub fn let_first(&self, fate: impl Fn() -> Fate + Send + Sync + 'static) {
        self.let_all(move |number| match number {
            0 => fate(),
            _ => Fate::Answers(about(20)),
        });
    }

    pub async fn call(&self, request: Request) -> Result<usize, Error> {
        self.client.clone().oneshot(request).await
    }

    pub fn take_attempts(&self) -> Vec<usize> {
        std::mem::take(&mut self.attempts.lock().unwrap())
    }

    /// Calls at random moments, `rate` times a second, and waits for the last answer.
    pub async fn offer(&self, request: Request, rate: u32, seconds: u32) -> Stretch {
        self.take_attempts();
        let (mut next, mut calls) = (Instant::now(), Vec::new());
        for _ in 0..rate * seconds {
            next += Duration::from_secs_f64(exponential(fastrand::f64()) / f64::from(rate));
            sleep_until(next).await;
            let client = self.client.clone();
            calls.push(tokio::spawn(async move {
                let began = Instant::now();
                (client.oneshot(request).await.ok(), began.elapsed())
            }));
        }
        let ended = futures_util::future::try_join_all(calls).await.unwrap();
        let (answers, mut times): (_, Vec<_>) = ended.into_iter().unzip();
        times.sort();
        let attempts = self.take_attempts();
        Stretch {
            answers,
            times,
            attempts,
        }
    }

    pub fn states(&self) -> Vec<ReplicaState> {
        let replicas = self.command.snapshot().replicas;
        replicas.iter().map(|replica| replica.state).collect()
    }

    pub fn numbers(&self) -> Vec<usize> {
        let replicas = self.command.snapshot().replicas;
        replicas.iter().map(|it| number_of(&it.address)).collect()
    }
}

async fn meet(fate: Fate, number: usize) -> Result<usize, Error> {
    match fate {
        Fate::Answers(time) => sleep(time).await,
        Fate::Fails(time) => {
            sleep(time).await;
            return Err(Error::failure(io::Error::other(format!(
                "r{number} failed"
            ))));
        }
        Fate::RefusesConnection => {
            return Err(Error::failure(io::Error::from(
                io::ErrorKind::ConnectionRefused,
            )));
        }
        Fate::Throttles => return Err(Error::throttled("slow down")),
        Fate::Hangs => pending().await,
    }
    Ok(number)
}

impl Stretch {
    pub fn lost(&self) -> usize {
        self.answers.iter().filter(|it| it.is_none()).count()
    }

    /// The share of attempts that went to one replica.
    pub fn share_of(&self, number: usize) -> f64 {
        let own = self.attempts.iter().filter(|&&it| it == number);
        own.count() as f64 / self.attempts.len() as f64
    }

    /// Attempts beyond one for each call, as a share of the calls.
    pub fn extra_load(&self) -> f64 {
        self.attempts.len() as f64 / self.answers.len() as f64 - 1.0
    }

    pub fn percentile(&self, percent: f64) -> Duration {
        self.times[(self.times.len() as f64 * percent / 100.0) as usize]
    }
}
