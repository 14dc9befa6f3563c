//! Random exchanges, each made once through guards and once without. The caller and the peer must
//! see the same both times.
//!
//! `TRANSPARENT_SEEDS=1000..9000` runs other seeds than the usual ones.
#![cfg(all(unix, feature = "full"))]

mod ends;
mod hops;
mod plan;
#[path = "../support/mod.rs"]
mod support;

use std::{ops::Range, sync::Arc};

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};
use tower_hystrix::{Command, CommandSettings, Event, Isolation, Registry};

use ends::{Received, Seen};
use hops::Hops;
use plan::{Plan, Traffic, ms};

/// Makes the command of one adapter.
type Guard = fn() -> Command;

/// Both runs of an exchange have up to six sockets open.
const AT_ONCE: usize = 48;

struct Run {
    seen: Vec<Seen>,
    took_ms: u128,
    commands: Vec<Command>,
}

async fn run(plan: &Arc<Plan>, guard: Option<Guard>) -> Run {
    let (mut hops, log, began) = (Hops::new(plan, guard), Received::default(), Instant::now());
    let client = hops.around(ends::peer(plan, &log));
    let call = timeout(ms(900_000), ends::call(plan, client)).await;
    let mut seen = std::mem::take(&mut *log.lock().unwrap());
    seen.push(call.unwrap_or_else(|_| Seen::broken("the caller hung")));
    let took_ms = began.elapsed().as_millis();
    // Lets the end of the exchange reach the other side's command.
    sleep(ms(50)).await;
    Run {
        seen,
        took_ms,
        commands: hops.commands.clone(),
    }
}

/// What the guards changed about one exchange, if anything.
async fn difference(plan: Arc<Plan>, guard: Guard) -> Option<String> {
    let (bare, guarded) = tokio::join!(run(&plan, None), run(&plan, Some(guard)));
    let is_sound = plan.fault.is_none();
    let is_blamed = |command: &&Command| {
        let counts = command.snapshot().total;
        is_sound && counts.calls() != counts[Event::Success]
    };
    // Each guard may wait a second for a small request, or hold a response for as long. A later
    // head also starts the caller's delay later, so that it overlaps less of the rest.
    let is_observing = |it: &Command| it.snapshot().observation.is_some();
    let allowance = match guarded.commands.iter().all(is_observing) {
        true => 20,
        false => 1000 * guarded.commands.len() as u64 + plan.callers_delay + 200,
    };
    let most_ms = bare.took_ms + u128::from(allowance);
    let what = if is_sound && bare.seen.iter().any(Seen::is_broken) {
        format!("it is not sound: {:#?}", bare.seen)
    } else if bare.seen != guarded.seen {
        format!("bare {:#?}\nguarded {:#?}", bare.seen, guarded.seen)
    } else if guarded.took_ms > most_ms {
        format!("it took {} ms, not {}", guarded.took_ms, bare.took_ms)
    } else {
        let blamed = guarded.commands.iter().find(is_blamed)?;
        format!("it was counted as {:?}", blamed.snapshot().total)
    };
    Some(format!("{plan:?}\n{what}"))
}

/// Must run on the paused clock. That clock jumps to the next timer even if a socket has news, so a
/// short timer is always kept waiting. Unix sockets deliver at once, and so a hop takes at most one
/// such step, however busy the machine is.
async fn differences(guard: Guard, traffic: Traffic, seeds: Range<u64>) -> Vec<String> {
    let steps = tokio::spawn(async {
        loop {
            sleep(ms(2)).await;
        }
    });
    let plans = stream::iter(seeds).map(|seed| Arc::new(Plan::random(seed, traffic)));
    let results = plans.map(|plan| tokio::spawn(difference(plan, guard)));
    let found = results
        .buffer_unordered(AT_ONCE)
        .filter_map(async |it| it.unwrap());
    let found = found.collect().await;
    steps.abort();
    found
}

async fn assert_transparent(guard: Guard, traffic: Traffic) {
    let seeds = std::env::var("TRANSPARENT_SEEDS").map_or(0..400, |text| {
        let (first, end) = text.split_once("..").expect("a range such as 1000..9000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let found = differences(guard, traffic, seeds).await;
    let some = found[..found.len().min(8)].join("\n\n");
    assert!(found.is_empty(), "{} differ:\n{some}", found.len());
}

fn default_guard() -> Command {
    Registry::adaptive().command("test")
}

#[tokio::test(start_paused = true)]
async fn sound_exchanges_pass_the_default_guard_unchanged() {
    assert_transparent(default_guard, Traffic::Sound).await;
}

/// Enforcing, it would cut or refuse nearly every exchange.
fn observing_guard() -> Command {
    let registry = Registry::adaptive();
    registry.observe_only(true);
    let strict = |it: CommandSettings| {
        let it = it.timeout(ms(5)).isolation(Isolation::Thread);
        it.inject_errors(50).interrupt_on_timeout(false)
    };
    registry.command_with("test", strict).unwrap()
}

#[tokio::test(start_paused = true)]
async fn sound_exchanges_are_observed_unchanged() {
    assert_transparent(observing_guard, Traffic::Sound).await;
}

#[tokio::test(start_paused = true)]
async fn failing_and_slow_exchanges_are_observed_unchanged() {
    assert_transparent(observing_guard, Traffic::Troubled).await;
}

#[tokio::test(start_paused = true)]
async fn the_comparison_notices_a_guard_that_steps_in() {
    let found = differences(default_guard, Traffic::Troubled, 0..AT_ONCE as u64).await;
    assert!(found.iter().any(|it| it.contains("LateHead")));
}
