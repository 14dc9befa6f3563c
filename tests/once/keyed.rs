//! The commands of a keyed layer go with it.

use std::{future::ready, ops::Range, time::Duration};

use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::{Error, Event, Registry};

/// Builds a keyed layer, calls each of `keys`, and gives the layer.
async fn visit(registry: &Registry, keys: Range<u32>) -> impl Sized + use<> {
    let layer = registry.keyed("user", |id: &u32| *id);
    let service = layer.layer(service_fn(|_| ready(Ok::<_, Error>(()))));
    for key in keys {
        service.clone().oneshot(key).await.unwrap();
    }
    service
}

fn commands(registry: &Registry) -> usize {
    registry.snapshot().commands.len()
}

#[tokio::test(start_paused = true)]
async fn rebuilding_a_layer_does_not_pile_up_commands() {
    let registry = Registry::new();
    for round in 0..4 {
        visit(&registry, round * 1000..(round + 1) * 1000).await;
        assert_eq!(commands(&registry), 1000);
    }
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(commands(&registry), 0);
}

#[tokio::test(start_paused = true)]
async fn a_command_stays_while_another_layer_or_a_user_holds_it() {
    let registry = Registry::new();
    let other = visit(&registry, 0..2).await;
    visit(&registry, 1..5).await;
    let _held = registry.command("user#2");
    registry.command("user#3").circuit_breaker().force_open();
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(commands(&registry), 4);

    drop(other);
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(commands(&registry), 2);
}

#[tokio::test(start_paused = true)]
async fn the_next_layer_of_a_group_carries_on_with_the_commands_in_use() {
    let registry = Registry::new();
    for _ in 0..3 {
        visit(&registry, 0..1).await;
    }
    let total = registry.command("user#0").snapshot().total;
    assert_eq!(total[Event::Success], 3);
}
