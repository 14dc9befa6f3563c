//! A command's memory is fixed. The allocator counts for the whole process, so this is a target of
//! its own with a single test.

use std::{alloc::System, time::Duration};

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower_hystrix::*;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const COMMANDS: usize = 20;

/// Fills each window with many latencies, and opens and closes each circuit.
async fn work(registry: &Registry, rounds: u64) {
    for index in 0..COMMANDS {
        let command = registry.command(format!("command-{index}"));
        for call in 0..rounds * 60 {
            let answer = async move {
                tokio::time::sleep(Duration::from_millis(call * 7 % 400)).await;
                (call % 60 >= 30).then_some(()).ok_or("down")
            };
            if command.run(answer).await.is_err() {
                tokio::time::advance(Duration::from_millis(200)).await;
            }
        }
        assert_eq!(command.snapshot().circuit.recent_changes.len(), 8);
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_takes_at_most_32_kib_however_many_calls_it_has_seen() {
    for registry in [Registry::new(), Registry::adaptive()] {
        expect_fixed_memory(registry).await;
    }
}

async fn expect_fixed_memory(registry: Registry) {
    let region = Region::new(ALLOCATOR);
    let held = || (region.change().bytes_allocated - region.change().bytes_deallocated) / COMMANDS;
    work(&registry, 5).await;
    let at_first = held();
    work(&registry, 20).await;
    let at_last = held();

    println!("{at_last} bytes a command");
    assert!(at_first <= 32 * 1024, "{at_first} bytes");
    assert!(at_last <= at_first, "{at_first} bytes grew to {at_last}");
}
