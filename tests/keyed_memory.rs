//! Alone in its process, since it reads the allocator's totals.

#[path = "support/heap.rs"]
mod heap;

use std::time::Duration;

use tower::{Layer, Service, service_fn};
use tower_hystrix::{Error, Registry};

use crate::heap::bytes_in_use;

#[tokio::test(start_paused = true)]
async fn a_million_distinct_keys_leave_memory_flat() {
    let registry = Registry::new();
    let backend = service_fn(async |key: u32| Ok::<_, Error>(key));
    let mut service = registry.keyed("hosts", |key: &u32| *key).layer(backend);

    let mut in_use = Vec::new();
    for round in 0..10 {
        for key in round * 100_000..(round + 1) * 100_000 {
            assert_eq!(service.call(key).await.unwrap(), key);
        }
        // The next round finds these keys idle, and evicts them.
        tokio::time::advance(Duration::from_secs(10)).await;
        in_use.push(bytes_in_use());
    }

    assert!(in_use[9] <= in_use[0] + in_use[0] / 100, "{in_use:?}");
    let commands = registry.snapshot().commands;
    assert_eq!(commands.len(), 1001);
    assert_eq!(&*commands[0].key, "hosts#900000");
}
