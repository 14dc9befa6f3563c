use std::{future::pending, time::Duration};

use tokio::time::advance;
use tower::{Layer, Service, ServiceExt, service_fn, util::BoxCloneService};
use tower_hystrix::{Error, ErrorKind, Event, FallbackLayer, Isolation, KeyedLayer, Registry};

#[derive(Clone, Copy)]
enum Reply {
    Ok,
    Fail,
    Hang,
}

type Request = (u32, Reply);
type Guarded = BoxCloneService<Request, u32, Error>;

const WINDOW: Duration = Duration::from_secs(10);

fn backend() -> Guarded {
    BoxCloneService::new(service_fn(async |(key, reply): Request| match reply {
        Reply::Ok => Ok(key),
        Reply::Fail => Err(Error::failure("down")),
        Reply::Hang => pending().await,
    }))
}

fn layer(registry: &Registry) -> KeyedLayer<impl Fn(&Request) -> u32 + Clone + use<>> {
    registry.keyed("g", |request: &Request| request.0)
}

fn capped(registry: &Registry, max_keys: usize) -> Guarded {
    let layer = layer(registry)
        .max_keys(max_keys)
        .settings(|s| s.timeout_enabled(false));
    BoxCloneService::new(layer.unwrap().layer(backend()))
}

fn keys(registry: &Registry) -> Vec<String> {
    registry
        .snapshot()
        .commands
        .iter()
        .map(|command| command.key.to_string())
        .collect()
}

async fn trip(service: &mut Guarded, key: u32) {
    for _ in 0..20 {
        assert_eq!(
            service.call((key, Reply::Fail)).await.unwrap_err().kind(),
            ErrorKind::Failure
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_breaker_and_semaphore() {
    let mut service = capped(&Registry::new(), 10);
    trip(&mut service, 1).await;
    let _held: Vec<_> = (0..10).map(|_| service.call((2, Reply::Hang))).collect();

    let open = service.call((1, Reply::Ok)).await.unwrap_err();
    assert_eq!(
        (open.kind(), open.command()),
        (ErrorKind::ShortCircuited, Some("g#1"))
    );
    assert_eq!(
        service.call((2, Reply::Ok)).await.unwrap_err().kind(),
        ErrorKind::SemaphoreRejected
    );
    assert_eq!(service.call((3, Reply::Ok)).await.unwrap(), 3);
}

#[tokio::test]
async fn keys_share_their_groups_pool_unless_given_their_own() {
    let registry = Registry::new();
    registry
        .configure_thread_pool("g", |pool| pool.core_size(2))
        .unwrap();
    registry
        .command_with("g#3", |command| command.thread_pool("own"))
        .unwrap();
    let mut service = capped(&registry, 10);
    let _held = [
        service.call((1, Reply::Hang)),
        service.call((2, Reply::Hang)),
    ];

    assert_eq!(
        service.call((4, Reply::Ok)).await.unwrap_err().kind(),
        ErrorKind::ThreadPoolRejected
    );
    assert_eq!(service.call((3, Reply::Ok)).await.unwrap(), 3);
    let own = registry.command("g#3").snapshot();
    assert_eq!((&*own.group, own.isolation), ("g", Isolation::Thread));
}

#[tokio::test(start_paused = true)]
async fn keys_past_the_cap_share_one_guarded_command() {
    let registry = Registry::new();
    let mut service = capped(&registry, 1);
    service.call((0, Reply::Ok)).await.unwrap();
    for key in 1..=20 {
        service.call((key, Reply::Fail)).await.unwrap_err();
    }

    let error = service.call((21, Reply::Ok)).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.command()),
        (ErrorKind::ShortCircuited, Some("g#overflow"))
    );
    assert_eq!(keys(&registry), ["g#0", "g#overflow"]);
}

#[tokio::test(start_paused = true)]
async fn only_commands_with_nothing_to_lose_are_evicted() {
    let registry = Registry::new();
    let mut service = capped(&registry, 6);
    service.call((0, Reply::Ok)).await.unwrap();
    trip(&mut service, 1).await;
    let _in_flight = service.call((2, Reply::Hang));
    for key in 3..=5 {
        service.call((key, Reply::Ok)).await.unwrap();
    }
    registry.command("g#3").circuit_breaker().force_closed();
    registry
        .command("g#4")
        .update(|command| command.max_concurrent_requests(99))
        .unwrap();
    advance(WINDOW).await;
    service.call((5, Reply::Fail)).await.unwrap_err();

    service.call((6, Reply::Ok)).await.unwrap();
    assert_eq!(keys(&registry), ["g#1", "g#2", "g#3", "g#4", "g#5", "g#6"]);
}

#[tokio::test(start_paused = true)]
async fn two_layers_of_one_group_share_a_key_across_its_eviction() {
    let registry = Registry::new();
    let (mut first, mut second) = (capped(&registry, 1), capped(&registry, 1));
    first.call((0, Reply::Ok)).await.unwrap();
    second.call((0, Reply::Ok)).await.unwrap();
    advance(WINDOW).await;
    first.call((1, Reply::Ok)).await.unwrap();

    second.call((0, Reply::Ok)).await.unwrap();
    assert_eq!(registry.command("g#0").snapshot().total[Event::Success], 1);
}

#[tokio::test(start_paused = true)]
async fn a_huge_key_goes_to_the_overflow_command() {
    let registry = Registry::new();
    let service = registry
        .keyed("g", |_: &Request| "k".repeat(513))
        .layer(backend());
    service.oneshot((0, Reply::Ok)).await.unwrap();
    assert_eq!(keys(&registry), ["g#overflow"]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_counts_for_the_key_that_needed_it() {
    let registry = Registry::new();
    let service = layer(&registry)
        .fallback(FallbackLayer::value(99))
        .layer(backend());
    assert_eq!(
        tokio::spawn(service.oneshot((7, Reply::Fail)))
            .await
            .unwrap()
            .unwrap(),
        99
    );

    let counts = registry.command("g#7").snapshot().total;
    assert_eq!(
        [
            Event::Failure,
            Event::FallbackSuccess,
            Event::FallbackMissing
        ]
        .map(|e| counts[e]),
        [1, 1, 0]
    );
}

#[test]
fn a_bad_setting_is_an_error() {
    let error = layer(&Registry::new())
        .settings(|s| s.error_threshold_percentage(101))
        .unwrap_err();
    assert!(
        error.to_string().contains("must be from 1 to 100"),
        "{error}"
    );
}
