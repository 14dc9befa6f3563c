//! Heap allocations per successful call. Apart from the timings, which counting would distort.

#[path = "support/adapters.rs"]
mod adapters;
#[path = "support/stacks.rs"]
mod stacks;

use std::alloc::System;

use stacks::{Backend, PENDING_ONCE, READY, Stack, drive};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const CALLS: u64 = 100_000;

fn report<S: Stack>(name: &str, stack: fn(Backend) -> S) {
    let [ready, pending] = [READY, PENDING_ONCE].map(|backend| {
        let mut stack = stack(backend);
        drive(&mut stack, CALLS, |request| request);
        let region = Region::new(ALLOCATOR);
        drive(&mut stack, CALLS, |request| request);
        let change = region.change();
        (change.allocations + change.reallocations) as f64 / CALLS as f64
    });
    println!("{name:<32}{ready:>8.2}{pending:>14.2}");
}

fn main() {
    let runtime = stacks::runtime(tokio::runtime::Builder::new_multi_thread());
    let _context = runtime.enter();
    println!(
        "{:<32}{:>8}{:>14}",
        "allocations per call", "ready", "pending once"
    );
    report("four layers", stacks::four_layers);
    report("command", stacks::command);
    report("adaptive command", stacks::adaptive_command);
    report("tower", stacks::tower);
    report("seatbelt", stacks::seatbelt);
    report("tower-resilience", stacks::tower_resilience);

    println!("\nallocations per request");
    for (name, mut run) in adapters::cases(&runtime) {
        run(CALLS);
        let region = Region::new(ALLOCATOR);
        run(CALLS);
        let change = region.change();
        let allocations = (change.allocations + change.reallocations) as f64 / CALLS as f64;
        println!("{name:<36}{allocations:>8.2}");
    }
}
