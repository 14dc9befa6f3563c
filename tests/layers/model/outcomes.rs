//! Random callers around one dependency: nested commands, callers who leave, shorter deadlines,
//! queues and mixed latencies. Its circuit must stay closed while it is healthy, and open when not.

use std::{future::pending, ops::RangeInclusive, time::Duration};

use fastrand::Rng;
use futures_util::FutureExt;
use tokio::{task::JoinSet, time::timeout};

use crate::{backend::*, support::clock::paused_runtime};

const SEEDS: u64 = 60;

/// What stands between a caller and the dependency. Each allows it the given time.
#[derive(Clone, Copy, Debug)]
enum Way {
    Leaves,
    OuterTimeout,
    AdoptedDeadline,
    /// A command whose handler works this long first.
    Handler(u64),
    /// The same, with an async fallback around the dependency's command.
    HandlerWithFallback,
    /// A spawned task that is given the context of a command.
    Spawned,
}

#[derive(Debug)]
struct Arrangement {
    timeout: u64,
    limit: usize,
    max_wait: u64,
    /// The usual latency and the slow one, and how many calls in 100 are slow.
    latencies: (u64, u64, u32),
    every: u64,
    callers: Vec<(Way, u64)>,
}

impl Arrangement {
    /// `allowed` gives the times that callers may allow, from the slow latency and the timeout.
    fn random(rng: &mut Rng, allowed: impl Fn(u64, u64) -> RangeInclusive<u64>) -> Self {
        let timeout = rng.choice([200, 1000, 1000, 3000]).unwrap();
        let slow = rng.u64(1..timeout * 9 / 10);
        let caller = |rng: &mut Rng| {
            let ways = [
                Way::Leaves,
                Way::OuterTimeout,
                Way::AdoptedDeadline,
                Way::Handler(rng.u64(..900)),
                Way::HandlerWithFallback,
                Way::Spawned,
            ];
            (rng.choice(ways).unwrap(), rng.u64(allowed(slow, timeout)))
        };
        Self {
            timeout,
            limit: rng.choice([10, 10, 40, 400]).unwrap(),
            max_wait: rng.choice([0, 0, 50, 5000]).unwrap(),
            latencies: (rng.u64(..=slow) >> rng.u32(..8), slow, rng.u32(..=100)),
            every: rng.choice([10, 25, 60]).unwrap(),
            callers: (0..rng.usize(1..4)).map(|_| caller(rng)).collect(),
        }
    }

    fn build(&self) -> (Command, Svc) {
        let command = command(|it| {
            it.timeout(ms(self.timeout))
                .max_concurrent_requests(self.limit)
                .max_wait(ms(self.max_wait))
        });
        let service = Backend::default().behind(command.layer());
        (command, service)
    }

    fn latency(&self, rng: &mut Rng) -> u64 {
        let (usual, slow, share) = self.latencies;
        if rng.u32(..100) < share { slow } else { usual }
    }

    /// Makes calls for `millis`. They end with the set that is returned.
    async fn drive(
        &self,
        rng: &mut Rng,
        service: &Svc,
        millis: u64,
        request: impl Fn(&mut Rng) -> Request,
    ) -> JoinSet<Reply> {
        let handlers = self
            .callers
            .iter()
            .map(|&(way, allowed)| handler(way, allowed));
        let (handlers, mut calls): (Vec<_>, _) = (handlers.collect(), JoinSet::new());
        for _ in 0..millis / self.every {
            let index = rng.usize(..self.callers.len());
            let (way, allowed) = self.callers[index];
            let call = call(service, request(rng));
            calls.spawn(reach(way, ms(allowed), handlers[index].clone(), call));
            sleep(ms(rng.u64(..=2 * self.every))).await;
        }
        calls
    }
}

fn handler(way: Way, allowed: u64) -> Command {
    let timeout = match way {
        Way::Handler(work) => work + allowed,
        Way::HandlerWithFallback => allowed * 4 / 3 + 1,
        _ => allowed,
    };
    command(|it| {
        it.timeout(ms(timeout))
            .max_concurrent_requests(1000)
            .circuit_breaker_enabled(false)
    })
}

fn reach(way: Way, allowed: Duration, handler: Command, call: Call) -> Call {
    let is_itself = service_fn(|call: Call| call);
    match way {
        Way::Leaves => timeout(allowed, call)
            .map(|it| it.unwrap_or(Ok(SPARE)))
            .boxed(),
        Way::OuterTimeout => TimeoutLayer::new(allowed)
            .layer(is_itself)
            .oneshot(call)
            .boxed(),
        Way::AdoptedDeadline => CallContext::default()
            .with_time_left(allowed)
            .run(call)
            .boxed(),
        Way::Handler(work) => handler.run(sleep(ms(work)).then(|()| call)).boxed(),
        Way::HandlerWithFallback => {
            let fallback = FallbackLayer::with_async(|_| std::future::ready(Ok(SPARE)));
            handler.run(fallback.layer(is_itself).oneshot(call)).boxed()
        }
        Way::Spawned => {
            let spawn = async {
                tokio::spawn(CallContext::current().run(call))
                    .await
                    .unwrap()
            };
            handler.run(spawn).boxed()
        }
    }
}

fn has_changed_state(command: &Command) -> bool {
    !command.snapshot().circuit.recent_changes.is_empty()
}

fn check(case: impl AsyncFn(&mut Rng)) {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        paused_runtime().block_on(case(&mut Rng::with_seed(seed)));
    }
}

#[test]
fn a_healthy_dependency_never_opens_while_one_caller_waits_for_it() {
    check(async |rng| {
        let arrangement = Arrangement::random(rng, |slow, _| 1..=slow + 20);
        let (command, service) = arrangement.build();
        let (patient, slow) = (service.clone(), arrangement.latencies.1);
        // A full bulkhead may keep that caller out, and those who get in then all give up.
        let is_kept_out = tokio::spawn(async move {
            let mut served = Instant::now();
            while served.elapsed() < ms(9000) {
                match call(&patient, takes(slow)).await {
                    Ok(_) => served = Instant::now(),
                    Err(error) if error.kind() == ErrorKind::ShortCircuited => pending().await,
                    Err(_) => sleep(ms(1)).await,
                }
            }
        });
        let request = |rng: &mut Rng| takes(arrangement.latency(rng));
        arrangement.drive(rng, &service, 13_000, request).await;
        assert!(
            !has_changed_state(&command) || is_kept_out.is_finished(),
            "{arrangement:?}"
        );
    });
}

#[test]
fn a_dead_or_hung_dependency_opens_whatever_its_callers_allow_once_it_is_overdue() {
    check(async |rng| {
        let has_succeeded = rng.bool();
        let mut arrangement = Arrangement::random(rng, |slow, timeout| {
            let overdue = if has_succeeded {
                (2 * slow).clamp(50, 500)
            } else {
                500
            };
            overdue.min(timeout / 2)..=2 * timeout
        });
        // Nothing tells a queue when a caller will leave, so it may use up that caller's time.
        for (way, allowed) in &mut arrangement.callers {
            if matches!(way, Way::Leaves) {
                *allowed += arrangement.max_wait;
            }
        }
        let (command, service) = arrangement.build();
        if has_succeeded {
            call(&service, takes(arrangement.latencies.1))
                .await
                .unwrap();
        }
        let fails_after = rng.bool().then(|| rng.u64(..arrangement.timeout));
        let request =
            |_: &mut Rng| fails_after.map_or_else(hangs, |it| ends_after(it, Ending::Failure));
        let long_enough = 11_000 + 3 * arrangement.timeout + 40 * arrangement.every;
        let _calls = arrangement.drive(rng, &service, long_enough, request).await;
        assert!(
            has_changed_state(&command),
            "{arrangement:?} {fails_after:?}"
        );
    });
}
