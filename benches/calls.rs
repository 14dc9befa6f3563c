//! The cost of one call, beside the same job done by other crates.

#[path = "support/rounds.rs"]
mod rounds;
#[path = "support/stacks.rs"]
mod stacks;

use std::{fmt::Debug, hint::black_box, sync::Barrier, thread, time::Duration};

use futures_util::FutureExt;
use rounds::{Rounds, timed};
use stacks::{Backend, FALLBACK, PENDING_ONCE, READY, Stack, drive};
use tokio::runtime::{Builder, Handle};
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_hystrix::{
    CircuitBreaker, Registry, RequestCacheLayer, RequestScope, ThreadPool, ThreadPoolBulkheadLayer,
};

fn one_thread(mut stack: impl Stack) -> impl FnMut(u64) -> Duration {
    move |calls| timed(|| drive(&mut stack, calls, |request| request))
}

/// In a tokio task: the figure includes the runtime's own work, and its budget applies.
fn awaited(mut stack: impl Stack) -> impl FnMut(u64) -> Duration {
    let runtime = stacks::runtime(Builder::new_current_thread());
    move |calls| {
        timed(|| {
            runtime.block_on(async {
                for request in 0..calls {
                    let call = stack.ready().await.unwrap().call(black_box(request));
                    assert_eq!(call.await.unwrap(), request);
                }
            });
        })
    }
}

/// As most programs call it: through a clone of its own for each call.
fn cloned(stack: impl Stack) -> impl FnMut(u64) -> Duration {
    awaited_with(move |request| stack.clone().oneshot(request))
}

fn run(registry: Registry, backend: Backend) -> impl FnMut(u64) -> Duration {
    let command = registry.command("bench");
    awaited_with(move |request| command.run({ backend }.call(request)))
}

fn awaited_with<F, E: Debug>(call: impl Fn(u64) -> F) -> impl FnMut(u64) -> Duration
where
    F: Future<Output = Result<u64, E>>,
{
    let runtime = stacks::runtime(Builder::new_current_thread());
    move |calls| {
        timed(|| {
            runtime.block_on(async {
                for request in 0..calls {
                    assert_eq!(call(black_box(request)).await.unwrap(), request);
                }
            });
        })
    }
}

/// Two threads each make the calls, through a clone of one stack for each call.
fn two_threads(stack: impl Stack) -> impl FnMut(u64) -> Duration {
    move |calls| {
        let (start, runtime) = (Barrier::new(2), Handle::current());
        thread::scope(|scope| {
            let threads = [stack.clone(), stack.clone()].map(|stack| {
                scope.spawn(|| {
                    let _context = runtime.enter();
                    start.wait();
                    let stack = stack;
                    timed(|| {
                        (0..calls).for_each(|_| drive(&mut stack.clone(), 1, |request| request))
                    })
                })
            });
            threads
                .map(|thread| thread.join().unwrap())
                .iter()
                .sum::<Duration>()
                / 2
        })
    }
}

fn refused(mut stack: impl Stack) -> impl FnMut(u64) -> Duration {
    move |calls| timed(|| drive(&mut stack, calls, |_| FALLBACK))
}

/// A stack whose one permit is taken for good.
fn full(breaker: CircuitBreaker) -> impl Stack {
    let mut stack = stacks::four_layers_with(breaker, 1, READY);
    Box::leak(Box::new(stack.call(0)));
    stack
}

/// A stack that has tripped by itself, and will not probe.
fn open_circuit() -> impl Stack {
    let builder = CircuitBreaker::builder("bench")
        .request_volume_threshold(1)
        .count_rejections(true);
    let mut stack = full(builder.sleep_window(Duration::MAX).build().unwrap());
    drive(&mut stack, 1, |_| FALLBACK);
    stack
}

fn cache_hits(calls: u64) -> Duration {
    let mut stack = ServiceBuilder::new()
        .layer(RequestCacheLayer::new(|_: &u64| Some(())))
        .service(READY);
    let hits = async { timed(|| drive(&mut stack, calls, |_| 0)) };
    RequestScope::new().run(hits).now_or_never().unwrap()
}

/// Each sample starts from an empty window, or from one that holds ten million calls.
fn window(calls_before: u64) -> impl FnMut(u64) -> Duration {
    let stack = || {
        let breaker = CircuitBreaker::builder("bench").rolling_window(Duration::from_secs(3600));
        stacks::four_layers_with(breaker.build().unwrap(), 10, READY)
    };
    let mut filled = one_thread(stack());
    filled(calls_before);
    move |calls| {
        if calls_before == 0 {
            one_thread(stack())(calls)
        } else {
            filled(calls)
        }
    }
}

/// The most that a case may cost, as a multiple of another.
#[rustfmt::skip]
const TARGETS: [(&str, &str, f64); 17] = [
    ("four layers", "tower", 1.2),
    ("four layers, awaited", "tower, awaited", 1.2),
    ("four layers, cloned", "tower, cloned", 1.2),
    ("four layers, pending once", "tower, pending once", 1.3),
    ("four layers, pending once, awaited", "tower, pending once, awaited", 1.3),
    ("four layers, pending once, cloned", "tower, pending once, cloned", 1.3),
    ("command.run", "tower, cloned", 1.5),
    ("adaptive command.run", "tower, cloned", 1.5),
    ("command, cloned", "tower, cloned", 1.5),
    ("adaptive command, cloned", "tower, cloned", 1.5),
    ("command.run, pending once", "tower, pending once, cloned", 1.5),
    ("adaptive command.run, pending once", "tower, pending once, cloned", 1.5),
    ("adaptive command, pending once, cloned", "tower, pending once, cloned", 1.5),
    ("command, pending once, two threads", "tower, pending once, two threads", 1.0),
    ("adaptive command, pending once, two threads", "tower, pending once, two threads", 1.0),
    ("open circuit, to the fallback", "four layers", 1.0),
    ("rejection, to the fallback", "four layers", 1.0),
];

fn main() {
    let runtime = stacks::runtime(Builder::new_multi_thread());
    let context = runtime.enter();
    let mut rounds = Rounds::default();
    rounds.add("four layers", one_thread(stacks::four_layers(READY)));
    rounds.add("tower", one_thread(stacks::tower(READY)));
    rounds.add("seatbelt", one_thread(stacks::seatbelt(READY)));
    rounds.add(
        "tower-resilience",
        one_thread(stacks::tower_resilience(READY)),
    );
    rounds.add("command", one_thread(stacks::command(READY)));
    rounds.add(
        "four layers, pending once",
        one_thread(stacks::four_layers(PENDING_ONCE)),
    );
    rounds.add(
        "tower, pending once",
        one_thread(stacks::tower(PENDING_ONCE)),
    );
    rounds.add("four layers, awaited", awaited(stacks::four_layers(READY)));
    rounds.add("tower, awaited", awaited(stacks::tower(READY)));
    rounds.add(
        "four layers, pending once, awaited",
        awaited(stacks::four_layers(PENDING_ONCE)),
    );
    rounds.add(
        "tower, pending once, awaited",
        awaited(stacks::tower(PENDING_ONCE)),
    );
    rounds.add("four layers, cloned", cloned(stacks::four_layers(READY)));
    rounds.add("tower, cloned", cloned(stacks::tower(READY)));
    rounds.add("seatbelt, cloned", cloned(stacks::seatbelt(READY)));
    rounds.add(
        "tower-resilience, cloned",
        cloned(stacks::tower_resilience(READY)),
    );
    rounds.add("command, cloned", cloned(stacks::command(READY)));
    rounds.add(
        "adaptive command, cloned",
        cloned(stacks::adaptive_command(READY)),
    );
    rounds.add("command.run", run(Registry::new(), READY));
    rounds.add("adaptive command.run", run(Registry::adaptive(), READY));
    rounds.add(
        "command.run, pending once",
        run(Registry::new(), PENDING_ONCE),
    );
    rounds.add(
        "adaptive command.run, pending once",
        run(Registry::adaptive(), PENDING_ONCE),
    );
    rounds.add(
        "four layers, pending once, cloned",
        cloned(stacks::four_layers(PENDING_ONCE)),
    );
    rounds.add(
        "tower, pending once, cloned",
        cloned(stacks::tower(PENDING_ONCE)),
    );
    rounds.add(
        "four layers, two threads",
        two_threads(stacks::four_layers(READY)),
    );
    rounds.add("tower, two threads", two_threads(stacks::tower(READY)));
    rounds.add(
        "seatbelt, two threads",
        two_threads(stacks::seatbelt(READY)),
    );
    rounds.add("command, two threads", two_threads(stacks::command(READY)));
    rounds.add(
        "adaptive command, two threads",
        two_threads(stacks::adaptive_command(READY)),
    );
    rounds.add(
        "adaptive command, pending once, cloned",
        cloned(stacks::adaptive_command(PENDING_ONCE)),
    );
    rounds.add(
        "tower, pending once, two threads",
        two_threads(stacks::tower(PENDING_ONCE)),
    );
    rounds.add(
        "command, pending once, two threads",
        two_threads(stacks::command(PENDING_ONCE)),
    );
    rounds.add(
        "adaptive command, pending once, two threads",
        two_threads(stacks::adaptive_command(PENDING_ONCE)),
    );
    rounds.add("four layers, empty window", window(0));
    rounds.add("four layers, full window", window(10_000_000));
    rounds.add("open circuit, to the fallback", refused(open_circuit()));
    let breaker = CircuitBreaker::builder("bench").build().unwrap();
    rounds.add("rejection, to the fallback", refused(full(breaker)));
    rounds.add("cache hit", cache_hits);
    rounds.measure();

    for (ours, towers, target) in TARGETS {
        rounds.compare(ours, towers, target);
    }
    rounds.compare("four layers", "seatbelt", 0.55);
    rounds.compare("four layers, two threads", "seatbelt, two threads", 0.55);
    rounds.compare("four layers", "tower-resilience", 0.125);
    rounds.compare("command", "tower-resilience", 0.3);
    rounds.compare(
        "four layers, full window",
        "four layers, empty window",
        1.05,
    );
    println!("further goals:");
    rounds.compare("four layers", "tower", 1.0);
    rounds.compare("four layers, two threads", "four layers, cloned", 2.0);
    println!();

    drop((rounds, context));
    round_trips();
}

fn round_trips() {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let pool = ThreadPool::builder("bench").build().unwrap();
    let mut pooled = ServiceBuilder::new()
        .layer(ThreadPoolBulkheadLayer::new(pool))
        .service(READY);
    let mut rounds = Rounds::default();
    rounds.add("thread pool", |calls| {
        timed(|| {
            runtime.block_on(async {
                for request in 0..calls {
                    assert_eq!(pooled.call(request).await.unwrap(), request);
                }
            });
        })
    });
    rounds.add("spawn_blocking", |calls| {
        timed(|| {
            runtime.block_on(async {
                for request in 0..calls {
                    assert_eq!(
                        tokio::task::spawn_blocking(move || black_box(request))
                            .await
                            .unwrap(),
                        request
                    );
                }
            });
        })
    });
    rounds.measure();
    rounds.compare("thread pool", "spawn_blocking", 1.05);
}
